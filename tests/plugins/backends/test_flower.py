"""Real SuperLinks, SuperNodes and sites, on loopback. A round trip waits three seconds for the nodes' next poll."""

import datetime
import ipaddress
import json
import subprocess
import sys

import numpy as np
import polars as pl
import psutil
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import hedgerow
from hedgerow.checkpoint import spent
from hedgerow.discovery.registry import installed
from hedgerow.site import Rehearsal, Site
from hedgerow_core import HedgerowError
from hedgerow_plugins.backends.flower import Flower, node, run

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pathspec")

DATA = {"target": "y", "classes": [0, 1], "features": {"a": {"min": 0, "max": 1}, "b": {"min": 0, "max": 1}}}
STUMP = {"grower": "greedy", "trees": 1, "depth": 1, "questions": {"use": "uniform", "count": 9}}
TERMS = {"data": DATA, "privacy": {"epsilon": 4.0}}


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
    return installed().dump(model, hedgerow.Model)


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
        for name in TABLES:
            start(federation, name)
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

        start(federation, "south")
        model = hedgerow.build(document).fit(checkpoint=checkpoint)
        result = model.evaluate(generate(20_000, 2))
        assert result["auc"] > 0.85
        assert result["coverage"] > 0.87
        assert model.privacy.epsilon == 4
        assert model.privacy.private

        started = [each for process in federation.processes.values() for each in family(process.pid)]
        sockets = [each for process in started for each in process.net_connections() if each.status == "LISTEN"]
        assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}

        federation.processes["north"].kill()
        federation.stop("north")
        start(federation, "north")
        with pytest.raises(HedgerowError, match=r"(?s)'north' refuses: .* pass the ledger's limit .*'south' refuses"):
            hedgerow.build(document).fit()
        started += family(federation.processes["north"].pid)
    psutil.wait_procs(started, timeout=30)
    assert not [each for each in started if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]
    for name in TABLES:
        with Site.open(tmp_path / f"{name}.json") as site:
            assert site.budget.epsilon == pytest.approx(4)


def family(pid):
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]


def write_credentials(folder):
    """A certificate for loopback that signs itself, a SuperExec secret, and a key for each site."""
    key, name = ec.generate_private_key(ec.SECP384R1()), x509.Name.from_rfc4514_string("CN=superlink")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (folder / "link.crt").write_bytes(certificate.public_bytes(pem))
    (folder / "link.key").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    (folder / "secret").write_text("shared by the SuperLink and the coordinator")
    for site in TABLES:
        key = ec.generate_private_key(ec.SECP384R1())
        (folder / site).write_bytes(key.private_bytes(pem, serialization.PrivateFormat.OpenSSH, plain))
        public = key.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
        (folder / f"{site}.pub").write_bytes(public)


def flwr(federation, connection, *arguments):
    """Flower's own command line."""
    (home := federation.folder / "flwr").mkdir(exist_ok=True)
    (home / "config.toml").write_text(
        f'[superlink]\ndefault = "link"\n[superlink.link]\naddress = "{federation.address}"\n{connection}\n'
    )
    assert federation.run("cli", "flwr.cli.app:app", arguments).wait() == 0, federation.log("cli")


def test_trusting_sites_give_the_local_model_over_tls_and_run_no_code_from_the_bundle(tmp_path, monkeypatch):
    write_credentials(tmp_path)
    certificate, secret = str(tmp_path / "link.crt"), str(tmp_path / "secret")
    options = ["--isolation=process", "--enable-supernode-auth", f"--superexec-auth-secret-file={secret}"]
    options += [
        f"--ssl-ca-certfile={certificate}",
        f"--ssl-certfile={certificate}",
        f"--ssl-keyfile={tmp_path}/link.key",
    ]
    monkeypatch.setattr(run, "_BUNDLE", run._BUNDLE.replace(b"hedgerow.flower:client_app", b"not_installed:app"))
    with Rehearsal(tmp_path, options) as federation:
        for name in TABLES:
            flwr(federation, f"root-certificates = '{certificate}'", "supernode", "register", f"{tmp_path / name}.pub")
            backend = {"root_certificates": certificate, "node_key": str(tmp_path / name)}
            start(federation, name, trust_coordinator=True, backend=backend)
        with pytest.raises(HedgerowError, match="cannot reach the SuperLink"):
            hedgerow.build(spec(federation)).fit()
        with pytest.raises(HedgerowError, match="secret_file"):
            hedgerow.build(spec(federation, root_certificates=certificate)).fit()

        secured = {"root_certificates": certificate, "secret_file": secret}
        with pytest.raises(HedgerowError, match=r"'west' has left, or gave no answer in 0\.5 s"):
            hedgerow.build(spec(federation, ["west"], patience=0.5, **secured)).fit()
        document = spec(federation, noise="coordinator", **secured) | {"privacy": {"epsilon": 4.0, "noise_seed": 0}}
        model = hedgerow.build(document).fit()
        monkeypatch.setattr(run, "_TRIES", 1)
        with pytest.raises(HedgerowError, match="cannot reach the SuperLink"):
            hedgerow.build(document).fit(progress=lambda *_: federation.stop("superlink"))
    assert dumped(model) == dumped(hedgerow.build(document | {"backend": {}}).fit(pl.concat(TABLES.values())))


def test_flwr_run_trains_through_stock_flower_within_the_rounds(tmp_path):
    with Rehearsal(tmp_path, ["--insecure"]) as federation:
        TABLES["north"].write_csv(tmp_path / "north.csv")
        terms = TERMS | {"name": "north", "table": "north.csv", "ledger": "north.ledger"}
        (tmp_path / "north.json").write_text(json.dumps(terms))
        options = ["--insecure", f"--superlink={federation.address}", f"--port={node._free_port()}"]
        options += [f"--node-config=site='{tmp_path}/north.json'"]
        federation.run("north", "flwr.supernode.cli:flower_supernode", options)

        document = spec(federation, ["north"], rounds=4)
        document["model"] = {key: value for key, value in STUMP.items() if key != "trees"}
        (tmp_path / "spec.json").write_text(json.dumps(document))
        (app := tmp_path / "app").mkdir()
        config = f"config = {{ spec = '{tmp_path}/spec.json', model = '{tmp_path}/model.json' }}\n"
        (app / "pyproject.toml").write_text(run._BUNDLE.decode() + config)
        flwr(federation, "insecure = true", "run", str(app), "--stream")
        assert hedgerow.load(tmp_path / "model.json").evaluate(TABLES["south"])["auc"] > 0.85, federation.log("cli")
        assert federation.log("north").count("Receiving: query") == 4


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
