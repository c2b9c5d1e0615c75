"""Real SuperLinks, sites and a proxy, on loopback."""

import datetime
import ipaddress
import json
import re
import shutil
import socket
import ssl
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import polars as pl
import psutil
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import hedgerow
from hedgerow import cli
from hedgerow.checkpoint import spent
from hedgerow.discovery.registry import installed
from hedgerow.site import Rehearsal, Site
from hedgerow_core import HedgerowError, Predictor
from hedgerow_plugins.backends.flower import Flower, internals, node

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pathspec")

DATA = {"target": "y", "classes": [0, 1], "features": {"a": {"min": 0, "max": 1}, "b": {"min": 0, "max": 1}}}
STUMP = {"grower": "greedy", "trees": 1, "depth": 1, "questions": {"use": "uniform", "count": 9}}
TERMS = {"data": DATA, "privacy": {"epsilon": 4.0}}
NGINX = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")


def generate(rows, seed):
    a, b, noise = np.random.default_rng(seed).random((3, rows))
    return pl.DataFrame({"a": a, "b": b, "y": (a + 0.2 * noise > 0.6).astype(int)})


TABLES = {"north": generate(12_000, 0), "south": generate(4_000, 1)}


def start(federation, name, **terms):
    TABLES[name].write_csv(table := federation.folder / f"{name}.csv")
    federation.start_site(name, table, TERMS | terms)


def spec(federation, sites=("north", "south"), **backend):
    backend = {"use": "flower", "address": federation.address, "sites": list(sites), **backend}
    return TERMS | {"model": STUMP, "backend": backend}


def dumped(model):
    return installed().dump(model.predictor, Predictor)


STALLING = """
import json, sys, hedgerow
def progress(stage, done):
    print(flush=True)
    sys.stdin.read()
hedgerow.build(json.loads(sys.argv[1])).fit(checkpoint=sys.argv[2], progress=progress)
"""


def test_a_fit_outlives_its_coordinator_and_a_site_and_is_paid_for_once(tmp_path):
    checkpoint = tmp_path / "fit.checkpoint"
    with Rehearsal(tmp_path) as federation:
        trusting = {"honest_sites": 2, "peers": federation.peers(TABLES)}
        for name in TABLES:
            start(federation, name, **trusting)
        document = spec(federation) | {"conformal": {}}
        command = [sys.executable, "-c", STALLING, json.dumps(document), checkpoint]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as coordinator:
            assert coordinator.stdout.readline()
            coordinator.kill()
        first = spent(checkpoint).epsilon
        assert first > 0

        # North answers the next request, and is charged for it, but the coordinator gets no sum.
        with pytest.raises(HedgerowError, match=r"(?s)the site 'south' (was lost|has left).*spends nothing twice"):
            hedgerow.build(document).fit(checkpoint=checkpoint, progress=lambda *_: federation.stop("south"))
        assert spent(checkpoint).epsilon > first

        start(federation, "south", **trusting)
        model = hedgerow.build(document).fit(checkpoint=checkpoint)
        result = model.evaluate(generate(20_000, 2))
        assert result["auc"] > 0.85
        assert result["coverage"] > 0.87
        assert model.privacy.epsilon == 4
        assert model.privacy.private and model.privacy.jobs[0].federation.honest == 2
        assert re.search(r"^\d{4}-\S+ Charged for .* in run \d+;", federation.log("north"), re.MULTILINE)

        started = [each for process in federation.processes.values() for each in family(process.pid)]
        sockets = [each for process in started for each in process.net_connections() if each.status == "LISTEN"]
        assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}

        federation.processes["north"].kill()
        federation.stop("north")
        start(federation, "north", **trusting)
        with pytest.raises(HedgerowError, match=r"(?s)'north' refuses: .* pass the ledger's limit .*'south' refuses"):
            hedgerow.build(document).fit()
        started += family(federation.processes["north"].pid)
    psutil.wait_procs(started, timeout=30)
    assert not [each for each in started if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]
    for name in TABLES:
        with Site.open(tmp_path / f"{name}.json") as site:
            assert site.budget.epsilon == pytest.approx(4)


def test_three_sites_fit_evaluate_and_recalibrate_from_the_command_line(tmp_path, monkeypatch, capsys):
    def run(line):
        assert cli.main(line.split()) == 0, capsys.readouterr().err
        return capsys.readouterr().out

    def flipped(rows, seed):
        """The west's labels are unlike the others', so thresholds that all sites share cover too few there."""
        wrong = np.random.default_rng(seed).random(rows) < 0.15
        return generate(rows, seed).with_columns(y=pl.col("y") ^ wrong.astype(int))

    tables = TABLES | {"west": flipped(4_000, 3)}
    monkeypatch.chdir(tmp_path)
    with Rehearsal(tmp_path) as federation:
        terms = {"data": DATA, "privacy": {"epsilon": 8.0}, "honest_sites": 3, "peers": federation.peers(tables)}
        for name, table in tables.items():
            table.write_csv(f"{name}.csv")
            federation.start_site(name, f"{name}.csv", terms)
        sets = {"score": "threshold", "calibrator": "marginal"}
        Path("spec.json").write_text(json.dumps(spec(federation, tables) | {"conformal": sets}))
        run("fit spec.json -o model.json")
        by_site = json.loads(run("evaluate model.json --by site --json"))["by"]["site"]
        run("calibrate model.json --within site --epsilon 3 --backend spec.json -o local.json")
    assert by_site["north"]["accuracy"]["value"] > by_site["west"]["accuracy"]["value"] + 0.05
    assert by_site["west"]["coverage"]["value"] < 0.87
    assert hedgerow.load("local.json").evaluate(flipped(20_000, 4).with_columns(site=pl.lit("west")))["coverage"] > 0.87
    for name in tables:
        assert re.search(r"(?s)fit .*evaluation .*calibration ", run(f"budget {name}.ledger"))


def family(pid):
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def write_certificate(folder, stem):
    """One for loopback, which signs itself."""
    key, name = ec.generate_private_key(ec.SECP384R1()), x509.Name.from_rfc4514_string(f"CN={stem}")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1")), x509.DNSName("localhost")])
    certificate = builder.add_extension(names, critical=False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (folder / f"{stem}.crt").write_bytes(certificate.public_bytes(pem))
    (folder / f"{stem}.key").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    return str(folder / f"{stem}.crt")


@contextmanager
def nginx(folder, link):
    """The shipped configuration, with this test's addresses and files, and a small limit on sizes."""
    address = f"127.0.0.1:{free_port()}"
    text = (Path(__file__).parents[3] / "examples/proxy/hedgerow.conf").read_text()
    for shipped, own in [("127.0.0.1:8000", link), ("443", address), ("/etc/hedgerow", folder), ("256m", "100k")]:
        text = text.replace(shipped, str(own))
    scratch = "".join(
        f"{use}_temp_path {folder}/{use};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    whole = f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {scratch}\n{text} }}"
    (folder / "nginx.conf").write_text(whole)
    with subprocess.Popen([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            yield address
        finally:
            process.terminate()


def flwr(federation, connection, *arguments):
    """Flower's own command line."""
    (home := federation.folder / "flwr").mkdir(exist_ok=True)
    (home / "config.toml").write_text(
        f'[superlink]\ndefault = "link"\n[superlink.link]\naddress = "{federation.address}"\n{connection}\n'
    )
    assert federation.run("cli", "flwr.cli.app:app", arguments).wait() == 0, federation.log("cli")


@pytest.mark.skipif(NGINX is None, reason="needs nginx")
def test_registered_sites_work_through_the_proxy_and_nobody_else_gets_in(tmp_path, monkeypatch):
    inner, outer = (write_certificate(tmp_path, stem) for stem in ("link", "public"))
    (secret := tmp_path / "secret").write_text("shared by the SuperLink and the coordinator")
    options = ["--isolation=process", "--enable-supernode-auth", f"--superexec-auth-secret-file={secret}"]
    options += [f"--ssl-ca-certfile={inner}", f"--ssl-certfile={inner}", f"--ssl-keyfile={tmp_path}/link.key"]
    monkeypatch.setattr(node, "_STILL_ONLINE", 0)
    monkeypatch.setattr(internals, "BUNDLE", internals.BUNDLE.replace("hedgerow.flower:client", "not_installed:"))
    with (
        Rehearsal(tmp_path, options) as federation,
        nginx(tmp_path, federation.address) as proxy,
        socket.create_server(("127.0.0.1", 0)) as web_proxy,
    ):
        backends = {
            name: {"address": proxy, "root_certificates": outer, "node_key": str(tmp_path / f"{name}.node")}
            for name in (*TABLES, "stranger")
        }
        for name, backend in backends.items():
            Flower(**backend).make_keys()
            if name in TABLES:
                flwr(
                    federation, f"root-certificates = '{inner}'", "supernode", "register", f"{backend['node_key']}.pub"
                )
                start(federation, name, trust_coordinator=True, backend=backend, privacy={"epsilon": 40.0})
        for variable in ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"):
            monkeypatch.setenv(variable, f"http://127.0.0.1:{web_proxy.getsockname()[1]}")
        for variable in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(variable, raising=False)

        with httpx.Client(verify=ssl.create_default_context(cafile=outer), trust_env=False) as client:
            paths = ["control/start-run", "control/register-node", "runtime/acquire-task", "fleet/register-node"]
            paths += ["fleet/%2e%2e/control/start-run", "fleet/pull-messages/%2e%2e/%2e%2e/control/list-runs"]
            assert {client.post(f"https://{proxy}/v1/{path}").status_code for path in paths} == {403}
        for backend, problem in [
            (backends["stranger"], "does not let this site join"),
            (backends["stranger"] | {"node_key": None}, "does not let this site join"),
            (backends["stranger"] | {"root_certificates": inner}, "cannot trust"),
        ]:
            with pytest.raises(HedgerowError, match=problem):
                Flower(**backend).serve(SimpleNamespace(name="north", resolver=installed()))

        secured = {"root_certificates": inner, "secret_file": str(secret)}
        for backend, problem in [
            ({}, "cannot reach the SuperLink"),
            ({"root_certificates": inner}, "secret_file"),
            (secured | {"address": proxy, "root_certificates": outer}, r"refuses \(403\)"),
            (secured | {"sites": ["west"], "patience": 0.5}, r"'west' has left, or gave no answer in 0\.5 s"),
        ]:
            with pytest.raises(HedgerowError, match=problem):
                hedgerow.build(spec(federation, **backend)).fit()
        document = spec(federation, noise="coordinator", **secured) | {"privacy": {"epsilon": 4.0, "noise_seed": 0}}
        model = hedgerow.build(document).fit()

        # The run that lacked the secret is still waiting, and older than those that came after it.
        with internals._connect(internals.ControlHttpClient, Flower(federation.address, **secured)) as control:
            runs = control.ListRuns(internals.control_pb2.ListRunsRequest()).run_dict.values()
        assert sorted(run.status.status for run in runs) == ["finished", "finished", "pending"]

        wide = spec(federation, **secured) | {"model": STUMP | {"questions": {"use": "uniform", "count": 4000}}}
        with pytest.raises(HedgerowError, match=r"'north' refuses: its reply of [\d,]+ bytes is too large"):
            hedgerow.build(wide).fit()
        monkeypatch.setattr(internals, "_TRIES", 1)
        with pytest.raises(HedgerowError, match="cannot reach the SuperLink"):
            hedgerow.build(spec(federation, **secured)).fit(progress=lambda *_: federation.stop("superlink"))
        web_proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            web_proxy.accept()
    assert dumped(model) == dumped(hedgerow.build(document | {"backend": {}}).fit(pl.concat(TABLES.values())))


def test_flwr_run_trains_through_stock_flower(tmp_path):
    with Rehearsal(tmp_path, ["--insecure"]) as federation:
        TABLES["north"].write_csv(tmp_path / "north.csv")
        terms = TERMS | {"name": "north", "table": "north.csv", "ledger": "north.ledger"}
        (tmp_path / "north.json").write_text(json.dumps(terms))
        options = ["--insecure", f"--superlink={federation.address}", f"--port={free_port()}"]
        options += [f"--node-config=site='{tmp_path}/north.json'"]
        federation.run("north", "flwr.supernode.cli:flower_supernode", options)

        (tmp_path / "spec.json").write_text(json.dumps(spec(federation, ["north"])))
        (app := tmp_path / "app").mkdir()
        config = f"config = {{ spec = '{tmp_path}/spec.json', model = '{tmp_path}/model.json' }}\n"
        (app / "pyproject.toml").write_text(internals.BUNDLE + config)
        flwr(federation, "insecure = true", "run", str(app), "--stream")
        assert hedgerow.load(tmp_path / "model.json").evaluate(TABLES["south"])["auc"] > 0.85, federation.log("cli")


def test_only_loopback_goes_without_tls():
    plain = [not Flower(f"{host}:8000").encrypted for host in ("127.0.0.1", "localhost", "[::1]", "link.example")]
    assert plain == [True, True, True, False]


def test_a_spec_that_cannot_work_is_refused_before_any_connection():
    for backend, table, problem in [({}, None, "name the sites"), ({"sites": ["north"]}, TABLES["north"], "no table")]:
        with pytest.raises(HedgerowError, match=problem):
            hedgerow.build(TERMS | {"backend": {"use": "flower", **backend}}).fit(table)
    for backend, problem in [({"address": "https://link"}, "HOST:PORT"), ({"sites": ["a", "a"]}, "once each")]:
        with pytest.raises(HedgerowError, match=problem):
            hedgerow.build(TERMS | {"backend": {"use": "flower", **backend}})
