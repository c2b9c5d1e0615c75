import asyncio
import os
import pickle
import shutil
import signal
import subprocess
import sys
import weakref

import attrs
import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import psutil
import pytest
from distributed import Security
from distributed.core import rpc

import hedgerow
from hedgerow.discovery.registry import installed
from hedgerow.predictions import prediction_table
from hedgerow.streaming import predict_frame
from hedgerow.tables import parquet_files, read_rows
from hedgerow_core import BackendContext, Column, Forest, HedgerowError, HedgerowWarning, Schema, hookimpl
from hedgerow_core.privacy.store import Secret
from hedgerow_plugins.backends.dask import cluster, pieces
from hedgerow_plugins.backends.dask.partition import Partition
from hedgerow_plugins.backends.dask.pieces import loaders
from hedgerow_plugins.backends.wire import Receiver, Sender
from hedgerow_plugins.statistics.progress import bins
from hedgerow_plugins.trees.grid import Grid
from samples import OFF, private

FEATURES = {"a": {"min": 0, "max": 1}, "b": {"min": 0, "max": 1}, "c": {"categories": ["x", "y", "z"]}}
GREEDY = {"grower": "greedy", "trees": 3, "depth": 2}
EXACT = OFF | {"noise_seed": 0}


def generate(rows=6000):
    rng = np.random.default_rng(0)
    a, b, c = rng.random(rows), rng.random(rows), rng.choice(["x", "y", "z"], rows)
    y = (a + 0.3 * (c == "x") + rng.normal(0, 0.2, rows) > 0.6).astype(int)
    users = [f"user {n}" for n in rng.integers(0, rows // 3, rows)]
    return pd.DataFrame({"a": a, "b": np.where(b < 0.1, np.nan, b), "c": c, "who": users, "y": y})


TABLE = generate()


def spec(privacy=None, model=GREEDY, conformal=None, **data):
    data = {"target": "y", "classes": [0, 1], "features": FEATURES} | data
    return {"data": data, "privacy": privacy or private(8.0), "model": model, "conformal": conformal or {}}


@pytest.fixture(scope="module")
def client():
    with cluster.start(2, "2GB") as client:
        key, certificate = client.security.tls_client_key, client.security.tls_client_cert
        tls = {"ca-file": certificate, "client.cert": certificate, "client.key": key}
        with dask.config.set({f"distributed.comm.tls.{name}": value for name, value in tls.items()}):
            yield client


@pytest.fixture(scope="module")
def parquet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    for number in range(12):
        TABLE[500 * number : 500 * (number + 1)].to_parquet(folder / f"{number:02}.parquet", row_group_size=300)
    return folder


@pytest.fixture
def on_dask(client):
    def fit(document, table, partitions=3, registry=None, **options):
        backend = {"use": "dask", "address": client.scheduler.address, "partitions": partitions}
        return hedgerow.build(document | {"backend": backend}, registry).fit(table, **options)

    return fit


def assert_as_local(model, document, table=TABLE):
    local = hedgerow.build(document).fit(table)
    assert installed().dump(model, hedgerow.Model) == installed().dump(local, hedgerow.Model)
    assert np.array_equal(model.predict_set(TABLE), local.predict_set(TABLE))


@pytest.mark.parametrize("user", [None, "who"])
@pytest.mark.parametrize(("kind", "partitions"), [("memory", 1), ("memory", 7), ("parquet", 5), ("frame", None)])
def test_any_table_in_any_partitions_gives_the_local_model(on_dask, parquet, user, kind, partitions):
    table = {"memory": TABLE, "parquet": parquet, "frame": dd.from_pandas(TABLE, npartitions=4)}[kind]
    assert_as_local(on_dask(spec(user=user), table, partitions), spec(user=user))


@pytest.mark.parametrize(
    "document",
    [
        spec(model={}),
        spec(model={"use": "hybrid"}, user="who"),
        spec(model=GREEDY | {"cohort": 2000, "validation_cohort": 1000}),
        spec(features={"a": "number", "b": "number", "c": "category"}, classes=None, user="who"),
        spec(EXACT, conformal={"calibrator": "per_group", "group": "c"}, user="who"),
        spec(EXACT, conformal={"calibrator": "weighted", "weight": "a"}, features={"b": "number", "c": "category"}),
    ],
    ids=["default", "hybrid", "cohorts", "undeclared", "exact", "raw scores"],
)
def test_every_path_of_a_fit_gives_the_local_model(on_dask, parquet, document):
    assert_as_local(on_dask(document, parquet), document)


def test_workers_read_each_part_of_a_folder_once(on_dask, parquet, tmp_path):
    for name in ("table.parquet", "_temporary"):
        shutil.copytree(parquet, tmp_path / name)
    assert_as_local(on_dask(spec(), hedgerow.open_table(tmp_path)), spec())


def test_a_label_keeps_its_type_whatever_another_partition_holds(on_dask):
    flags = pd.Series([1, *(TABLE.a[1:] > 0.5)], dtype=object)
    model = on_dask(spec(features={"flag": "category"}), TABLE.assign(flag=flags))
    assert repr(model.schema.features[0].categories) == "(False, True)"


def test_partitions_sets_how_many_there_are_and_some_may_be_empty(on_dask, parquet, monkeypatch):
    counts = []
    monkeypatch.setattr(pieces, "loaders", lambda *given: counts.append(len(tasks := loaders(*given))) or tasks)
    few = TABLE[:40].assign(who=["one", "two"] * 20)
    document = spec(EXACT, user="who") | {"conformal": None}
    for table in (few, dd.from_pandas(few, npartitions=2)):
        model = on_dask(document, table, 5)
        assert np.array_equal(model.predict_proba(few), hedgerow.build(document).fit(few).predict_proba(few))
    on_dask(spec(), parquet, 6)
    assert counts == [5, 5, 6]  # The last fit counts its users and splits them anew, but loads them once.


def test_rows_that_are_split_anew_keep_a_target_beyond_its_range(on_dask):
    document = spec(target="b2", classes=None, target_range=[0, 0.5], user="who")
    rows = TABLE.assign(b2=TABLE.a)
    assert on_dask(document, rows).sha256 == hedgerow.build(document).fit(rows).sha256


@pytest.mark.parametrize("user", [None, "who"])
def test_a_worker_killed_part_way_changes_nothing(client, on_dask, parquet, user):
    killed = []

    def kill(stage, done):
        if done > 0.5 and not killed:
            holder = max(held := client.has_what(), key=lambda worker: len(held[worker]))
            killed.append(client.run(os.getpid, workers=[holder])[holder])
            os.kill(killed[0], signal.SIGKILL)

    model = on_dask(spec(user=user), parquet, 4, progress=kill)
    client.wait_for_workers(2)
    assert killed[0] not in client.run(os.getpid).values()
    assert_as_local(model, spec(user=user))


def test_a_partition_that_was_spilled_goes_on_as_before(client, on_dask):
    def spill(dask_worker):
        for key, value in list(dask_worker.data.items()):
            if isinstance(value, Partition):
                dask_worker.data[key] = pickle.loads(pickle.dumps(value))

    assert_as_local(on_dask(spec(), TABLE, progress=lambda stage, done: client.run(spill)), spec())


def test_workers_short_of_memory_keep_less_and_give_the_same_model(client, on_dask):
    def limit(size, dask_worker):
        dask_worker.memory_manager.memory_limit = size

    def kept(dask_worker):
        """For each partition, whether it keeps gradients, and whether its bins are in memory."""
        caches = [each._blocks["train"].cache for each in dask_worker.data.values() if isinstance(each, Partition)]
        return [(len(cache) > 2, bins in cache and cache[bins][1].flags.owndata) for cache in caches]

    roomy, cramped = [], []
    on_dask(spec(), TABLE, 4, progress=lambda stage, done: roomy.append(client.run(kept)))
    assert list(roomy[-4].values()) == [[(True, True)] * 2] * 2
    client.run(limit, 10**8)
    try:
        with pytest.warns(HedgerowWarning, match="lack the memory"):
            model = on_dask(spec(), TABLE, 4, progress=lambda stage, done: cramped.append(client.run(kept)))
    finally:
        client.run(limit, 2 * 10**9)
    assert list(cramped[-4].values()) == [[(False, False)] * 2] * 2
    assert_as_local(model, spec())


def test_bins_move_to_files_before_any_other_work_is_dropped(monkeypatch):
    schema = hedgerow.build(spec()).spec.data.schema()
    partition = Partition.of(
        read_rows(TABLE, schema), BackendContext(schema, {}, Secret(), Secret(), read_rows, installed())
    )
    rows, grid = partition._blocks["train"], Grid.of([np.array([0.5])] * len(schema.features))
    before = bins(rows, grid)
    monkeypatch.setattr("hedgerow_plugins.backends.dask.partition.near_limit", lambda part=1.0: part < 1)
    assert partition._make_room(rows)
    moved, rows.cache["gradients"] = bins(rows, grid), None
    assert np.array_equal(moved, before) and not moved.flags.owndata and not moved.flags.writeable
    assert partition._make_room(rows) and bins(rows, grid) is moved and "gradients" in rows.cache


def test_the_shuffle_keeps_the_order_of_each_users_rows(client, tmp_path, monkeypatch):
    monkeypatch.setattr("hedgerow_plugins.backends.dask.pieces._SHUFFLED_ROWS", 100)
    table = pd.DataFrame({"x": np.arange(3000.0), "y": 0.0, "user": np.random.default_rng(0).integers(40, size=3000)})
    table.to_parquet(path := tmp_path / "rows.parquet", row_group_size=100)
    schema = Schema((Column("x", min=0, max=3000),), Column("y", min=0, max=1), "user")
    context = BackendContext(schema, {}, Secret(), Secret(), read_rows, installed(), parquet_files=parquet_files)
    blocks = [each._blocks["train"] for each in client.gather(client.compute(loaders(path, context, 3, client)))]
    assert len(blocks) == 3 and sum(len(rows.starts) - 1 for rows in blocks) == 40
    for rows in blocks:
        assert (np.diff(rows.features[:, 0])[rows.user[1:] == rows.user[:-1]] > 0).all()


@pytest.mark.parametrize("user", [None, "user"])
def test_workers_read_partition_columns_and_files_of_mixed_types(client, tmp_path, user):
    for part, x in ((1, [1, 2]), (2, [0.5, None])):
        (tmp_path / f"part={part}").mkdir()
        pl.DataFrame({"x": x, "y": 0, "user": [part, 3]}).write_parquet(tmp_path / f"part={part}" / "0.parquet")
    schema = Schema((Column("part", min=0, max=2), Column("x", min=0, max=2)), Column("y", min=0, max=1), user)
    context = BackendContext(schema, {}, Secret(), Secret(), read_rows, installed(), parquet_files=parquet_files)
    partitions = client.gather(client.compute(loaders(tmp_path, context, 2, client)))
    features = np.nan_to_num(np.concatenate([each._blocks["train"].features for each in partitions]))
    assert sorted(features.tolist()) == [[1, 1], [1, 2], [2, 0], [2, 0.5]]


def test_a_partition_lets_go_of_the_rows_that_it_was_made_from():
    schema = hedgerow.build(spec()).spec.data.schema()
    rows = read_rows(TABLE, schema)
    features = weakref.ref(rows.features)
    partition = Partition.of(rows, BackendContext(schema, {}, Secret(), Secret(), read_rows, installed()))
    del rows
    assert partition and features() is None


def test_a_partition_that_comes_back_with_other_rows_stops_the_fit(client, on_dask):
    def change(dask_worker):
        for value in dask_worker.data.values():
            if isinstance(value, Partition):
                value._fingerprint += 1

    with pytest.raises(HedgerowError, match="came back with other rows"):
        on_dask(spec(), TABLE, progress=lambda stage, done: client.run(change))


def test_a_checkpoint_from_dask_resumes_in_other_partitions_or_on_local(on_dask, parquet, tmp_path):
    document = spec(features=FEATURES | {"c": "category"})

    def stop_at(share):
        def progress(stage, done):
            if done > share:
                raise KeyboardInterrupt

        return progress

    for partitions, share in [(2, 0.3), (5, 0.6)]:
        with pytest.raises(KeyboardInterrupt):
            on_dask(document, parquet, partitions, checkpoint=tmp_path / "fit", progress=stop_at(share))
    assert_as_local(hedgerow.build(document).fit(TABLE, checkpoint=tmp_path / "fit"), document)


def test_faults_in_the_rows_reach_whoever_fits(on_dask, parquet, tmp_path):
    for user in (None, "who"):
        with pytest.raises(HedgerowError, match="declared classes"):
            on_dask(spec(classes=[0, 2], user=user), parquet)
    TABLE.to_parquet(tmp_path / "0.parquet")
    TABLE.drop(columns="b").to_parquet(tmp_path / "1.parquet")
    with pytest.raises(HedgerowError, match=r"1\.parquet has no column 'b'"):
        on_dask(spec(), tmp_path)
    with pytest.raises(HedgerowError, match="'aa'"):
        on_dask(spec(features={"aa": FEATURES["a"]}), parquet)
    with pytest.warns(HedgerowWarning, match="partition that starts at row .*does not know"):
        on_dask(spec(features={"c": {"categories": ["x", "y"]}}), parquet)


def test_a_plugin_that_the_workers_lack_fails_before_any_release(on_dask):
    @attrs.frozen
    class Squared:
        def nonconformity(self, prob, u):
            return 1 - prob**2

    class Package:
        @hookimpl
        def hedgerow_scores(self):
            return {"squared": Squared}

    class InstalledHereOnly(hedgerow.Registry):
        def __reduce__(self):
            return installed, ()

    document = spec(conformal={"score": "squared"})
    assert on_dask(document, TABLE, registry=hedgerow.Registry({"mine": Package()})).predict_set(TABLE).any()
    with pytest.raises(HedgerowError, match=r"on the Dask worker .* 'squared'"):
        on_dask(document, TABLE, registry=InstalledHereOnly({"mine": Package()}), progress=pytest.fail)


def test_predictions_stream_partition_by_partition(client, parquet):
    model = hedgerow.build(spec()).fit(TABLE)
    expected = prediction_table(model, TABLE)
    for table in (parquet, dd.from_pandas(TABLE, npartitions=3)):
        lazy = predict_frame(model, table)
        assert lazy.npartitions > 1
        assert pl.from_pandas(client.compute(lazy).result()).equals(expected)
    shuffled_columns = dd.from_pandas(TABLE[TABLE.columns[::-1]], npartitions=3)
    assert np.array_equal(model.predict_set(shuffled_columns), model.predict_set(TABLE))


def test_a_new_cluster_has_its_workers_and_memory_and_listens_on_loopback_only(client):
    assert list(client.run(lambda dask_worker: dask_worker.memory_manager.memory_limit).values()) == [2 * 10**9] * 2
    workers = [psutil.Process(pid) for pid in client.run(os.getpid).values()]
    sockets = [
        each for process in (psutil.Process(), workers[0].parent(), *workers) for each in process.net_connections()
    ]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}


def test_a_new_cluster_answers_nobody_without_its_key(client):
    async def identity(address, security):
        async with rpc(address, timeout=0.2, connection_args=security.get_connection_args("client")) as peer:
            return await asyncio.wait_for(peer.identity(), 10)

    workers = client.scheduler_info()["workers"]
    address, worker = next(iter(workers.items()))
    stranger = Security.temporary()
    stranger.tls_ca_file = client.security.tls_ca_file  # it trusts the cluster, but the cluster does not know it
    for each in client.scheduler.address, address, worker["nanny"]:
        assert each.startswith("tls://") and client.sync(identity, each, client.security)["type"]
        with pytest.raises(OSError):
            client.sync(identity, each, stranger)


def test_a_plain_script_starts_a_cluster_quietly_and_leaves_nothing(parquet, tmp_path):
    document = spec() | {"backend": {"use": "dask", "workers": 1}}
    script = f"import hedgerow, psutil\nhedgerow.build({document}).fit({str(parquet)!r}).save('model.json')\n"
    (tmp_path / "fit.py").write_text(script + "print(psutil.Process().children(recursive=True))")
    (scratch := tmp_path / "scratch").mkdir()
    environment = os.environ | {"TMPDIR": str(scratch)}
    done = subprocess.run([sys.executable, "fit.py"], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[]\n", "")
    assert not list(scratch.glob("hedgerow*"))
    assert_as_local(hedgerow.load(tmp_path / "model.json"), spec())


def test_bad_options_and_a_missing_extra_are_named(monkeypatch):
    with pytest.raises(HedgerowError, match="do not go with address"):
        hedgerow.build(spec() | {"backend": {"use": "dask", "address": "127.0.0.1:1", "workers": 2}})
    for memory in ("plenty", "1MB"):
        with pytest.raises(HedgerowError, match=r"backend\.memory"):
            hedgerow.build(spec() | {"backend": {"use": "dask", "memory": memory}}).fit(TABLE)
    for extra in ("dask", "flower"):
        monkeypatch.setattr(f"hedgerow_plugins.backends.{extra}.find_spec", lambda module: None)
        with pytest.raises(HedgerowError, match=rf"pip install 'hedgerow\[{extra}\]'"):
            hedgerow.build(spec() | {"backend": extra})


def test_each_tree_travels_once_and_keeps_its_identity():
    forest = hedgerow.build(spec(model=GREEDY | {"trees": 30})).fit(TABLE).predictor.forest
    sender, receiver, received = Sender(installed()), Receiver(installed()), []
    for count in range(1, 31):
        parcel = sender.pack(Forest(forest.base, forest.trees[:count]), Forest)
        assert len(parcel.parts) == 1
        assert len(parcel.body) < 120
        received.append(receiver.unpack(parcel, Forest))
    assert received[-1].trees[:29] == received[-2].trees
    assert receiver.unpack(sender.pack(forest, Forest), Forest) is received[-1]
    assert Receiver(installed()).is_behind(parcel)
    assert installed().dump(received[-1], Forest) == installed().dump(forest, Forest)
