"""The bundled plugins meet the checks that a stranger's must."""

import pytest

import hedgerow
from hedgerow.discovery.kinds import KINDS
from hedgerow.kit import check_plugin
from hedgerow.kit.checks import CHECKS, statistics

BUNDLED = [plugin for plugin in hedgerow.Registry().plugins if plugin.package == "hedgerow"]
# Statistics and fitted classes are checked inside the plugins that make them. Flower's rows are at its sites.
# The score `survival` is checked with the kind of target that it reads.
ALONE = [p for p in BUNDLED if p.kind not in ("statistic", "fitted") and p.name not in ("dask", "flower", "survival")]


@pytest.mark.parametrize("plugin", ALONE, ids=lambda plugin: f"{plugin.kind}-{plugin.name}")
def test_a_bundled_plugin_conforms(plugin):
    required = {"base": 1} if plugin.kind == "schedule" else {"column": "happened"} if plugin.name == "event" else {}
    check_plugin(plugin.kind, {"use": plugin.name} | required)


def test_the_dask_backend_conforms():
    from distributed import LocalCluster

    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, dashboard_address=None) as cluster:
        check_plugin("backend", {"use": "dask", "address": cluster.scheduler_address, "partitions": 2})


def test_the_statistics_that_a_plugin_asks_are_checked_with_it(monkeypatch):
    checked, check = set(), statistics.check_statistic
    monkeypatch.setattr(statistics, "check_statistic", lambda *args: checked.add(type(args[0])) or check(*args))
    check_plugin("learner", {"use": "gbdt", "trees": 2, "depth": 2, "grower": "greedy", "validation_cohort": 10**6})
    names = {plugin.name for plugin in BUNDLED if plugin.cls in checked}
    assert names >= {"user_sizes", "count", "target_sums", "gradient_histograms", "fit"}


def test_every_kind_that_is_chosen_by_name_has_checks():
    assert set(CHECKS) == {kind.name for kind in KINDS} - {"fitted"}
