"""The registry's settings, logins and TLS, and stores that are set up wrongly."""
import http.server
import re
from pathlib import Path
import socket
import threading

import psycopg
import pytest

from harness.cluster import NoLease
from harness.manual import examples
from harness.process import free_port, give_away, need, run, spawn, wait_for
from harness.relay import Relay
from harness.stores import Etcd, Etcd35, ZooKeeper, registry_settings

SECRET = "hunter2-s3cret"


def error_of(server):
    with pytest.raises(psycopg.Error) as error:
        server.next_id()
    return str(error.value)


def wait_for_ids(server):
    assert wait_for(server.next_id, ignoring=NoLease) > 0


@pytest.mark.parametrize("settings, message", [
    (dict(snowflake_node_id=1), 'overlaps "snowflake.registry_pool"'),
    (dict(shared_preload_libraries="snowflake"), "library is not loaded"),
    (dict(shared_preload_libraries=""), "library is not loaded"),
    (dict(snowflake_registry_pool=None), 'registry_pool" is not set'),
    (dict(snowflake_registry="redis://127.0.0.1:1/x"), "start with etcd://"),
    (dict(snowflake_registry="etcd://127.0.0.1/x"), "host:port"),
    (dict(snowflake_registry="etcd://127.0.0.1:65536/x"), "host:port"),
    (dict(snowflake_registry="etcd://127.0.0.1:1/"), "prefix"),
    (dict(snowflake_registry=f"etcd://me:{SECRET}@127.0.0.1:1/x"), "not hold a login"),
    (dict(snowflake_registry_ca_file="ca.crt"), "etcds://"),
    (dict(snowflake_registry_user="me"), "registry_password_file"),
])
def test_a_wrong_setting_is_named(start, settings, message):
    server = start(**registry_settings(f"etcd://127.0.0.1:{free_port()}/x", **settings))
    text = error_of(server)
    assert message in text and SECRET not in text + server.log()


@pytest.mark.parametrize("libraries", ["snowflake_registry", "snowflake_registry, snowflake"])
def test_the_order_of_the_libraries_and_the_urls_spelling_do_not_matter(start, keep, libraries):
    store = keep(Etcd()).start()
    url = f" ETCD://127.0.0.1:{free_port()}, 127.0.0.1:{store.ports[0]}/x/ "
    assert start(**registry_settings(url, shared_preload_libraries=libraries)).next_id() > 0


@pytest.mark.parametrize("kind", [Etcd, Etcd35, ZooKeeper])
def test_password_login(start, keep, kind):
    store = keep(kind()).start()
    store.require_login("/ids", "me", SECRET)
    server = start(**registry_settings(store.url("/ids")))
    messages = error_of(server)

    (server.data / "password").write_text(SECRET + "-wrong\n")
    server.configure(snowflake_registry_user="me", snowflake_registry_password_file="password",
                     log_min_messages="debug5")
    messages += error_of(server.restart())
    assert "authenticat" in messages

    (server.data / "password").write_text(SECRET + "\n")
    wait_for_ids(server)
    visible = server.psql("TABLE pg_settings; TABLE snowflake_status; TABLE snowflake_cluster")
    assert SECRET not in messages + visible + server.log()

    server.sql("CREATE ROLE app LOGIN")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        server.connect(user="app").execute("SHOW snowflake.registry")


def make_certificates(folder, *server_options):
    need("openssl")

    def issue(name, subject, *options):
        run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
            "-nodes", "-subj", subject, "-keyout", f"{name}.key", "-out", f"{name}.crt", *options,
            cwd=folder)
        give_away(folder / f"{name}.key")

    signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    issue("ca", "/CN=ca")
    issue("stranger", "/CN=stranger")
    issue("server", "/O=server", *signed, "-addext", "subjectAltName=IP:127.0.0.1", *server_options)
    issue("client", "/O=client", *signed)


def tls_settings(store):
    folder = store.certificates
    return registry_settings(
        store.url("/ids"), snowflake_registry_ca_file=folder / "ca.crt",
        snowflake_registry_cert_file=folder / "client.crt",
        snowflake_registry_key_file=folder / "client.key")


@pytest.mark.parametrize("kind", [Etcd, Etcd35])
def test_tls_is_verified_both_ways(start, keep, kind):
    folder = keep(kind()).home
    make_certificates(folder)
    store = keep(kind(certificates=folder)).start()
    good = tls_settings(store)
    server = start(**good)
    assert server.next_id() > 0

    for change, message in [
        (dict(snowflake_registry_ca_file=None), "certificate problem"),
        (dict(snowflake_registry_ca_file=folder / "stranger.crt"), "certificate problem"),
        (dict(snowflake_registry=store.url("/ids").replace("127.0.0.1", "localhost")), "name"),
        (dict(snowflake_registry_cert_file=None, snowflake_registry_key_file=None), "could not use"),
    ]:
        server.configure(**{**good, **change})
        assert message in error_of(server.restart())

    store.require_login("/ids", "me", SECRET)
    (server.data / "password").write_text(SECRET)
    server.configure(**good, snowflake_registry_user="me", snowflake_registry_password_file="password")
    wait_for_ids(server.restart())


def test_the_systems_authorities_do_not_count_beside_a_file_of_them(start, keep):
    folder = keep(Etcd()).home
    make_certificates(folder)
    store = keep(Etcd(certificates=folder)).start()
    server = start()

    # A copy of libcurl whose built-in directory is one of ours, which trusts the store.
    (library,) = server.bin.parent.glob("lib/**/snowflake_registry.so")
    curl = Path(re.search(r"libcurl\S* => (\S+)", run("ldd", library).stdout)[1]).read_bytes()
    if b"/etc/ssl/certs\0" not in curl:
        pytest.skip("this libcurl has no built-in directory")
    (server.home / "libcurl.so").write_bytes(curl.replace(b"/etc/ssl/certs\0", b"../authorities\0"))
    server.environment["LD_PRELOAD"] += f" {server.home}/libcurl.so"
    (server.home / "authorities").mkdir()
    run("cp", folder / "ca.crt", server.home / "authorities")
    run("openssl", "rehash", server.home / "authorities")

    server.configure(**{**tls_settings(store), "snowflake_registry_ca_file": None})
    assert server.restart().next_id() > 0
    server.configure(snowflake_registry_ca_file=folder / "stranger.crt")
    assert "certificate" in error_of(server.restart())


def wait_for_error(server, pattern):
    wait_for(lambda: re.search(pattern, server.status("registry_error") or ""))
    assert re.search(pattern, error_of(server))


@pytest.mark.parametrize("kind", [Etcd, Etcd35])
def test_an_etcd_certificate_without_client_auth_is_named(start, keep, kind):
    folder = keep(kind()).home
    make_certificates(folder, "-addext", "extendedKeyUsage=serverAuth")
    store = keep(kind(certificates=folder))
    store.processes[0] = spawn(store.home / "log", *store.command(0))
    wait_for_error(start(**tls_settings(store)), "clientAuth")


def test_an_etcd_without_its_gateway_is_named(start, keep):
    store = keep(Etcd())
    store.processes[0] = spawn(store.home / "log", *store.command(0), "--enable-grpc-gateway=false")
    wait_for_error(start(**registry_settings(store.url("/ids"))), "enable-grpc-gateway")


@pytest.mark.parametrize("kind", [Etcd, Etcd35])
def test_a_user_can_be_set_before_etcd_asks_for_one(start, keep, kind):
    store = keep(kind()).start()
    (store.home / "password").write_text(SECRET)
    server = start(**registry_settings(store.url("/ids"), snowflake_registry_user="me",
                                       snowflake_registry_password_file=store.home / "password"))
    assert server.next_id() > 0
    store.require_login("/ids", "me", SECRET)
    server.set_clock(3600)  # past the lease
    assert server.next_id() > 0


@pytest.mark.parametrize("status, body, message", [
    (400, b"CommonName of client will be ignored\n", "status 400: CommonName of client"),
    (200, b'{"header": {}, "kvs": ' + b"[" * 200_000 + b"]" * 200_000 + b"}", "16 levels"),
    (200, b'{"header": {}, "x": "' + b"x" * 17_000_000 + b'"}', "longer than 16 MB"),
    (200, b'{"header": {}, "kvs": [{"key": 1}]}', "type must be string"),
], ids=["plain_text", "deep", "long", "wrong_type"])
def test_a_bad_reply_is_an_error_that_names_it(start, request, status, body, message):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

    listener = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=listener.serve_forever, daemon=True).start()
    request.addfinalizer(listener.shutdown)
    server = start(**registry_settings(f"etcd://127.0.0.1:{listener.server_port}/x"))
    wait_for_error(server, message)
    assert "reinitializing" not in server.log()


def test_a_zookeeper_prefix_that_may_not_be_made_is_named(start, keep):
    store = keep(ZooKeeper()).start()
    store.require_login("/theirs", "them", SECRET)
    wait_for_error(start(**registry_settings(store.url("/theirs/ids/a"))), "no permission")


@pytest.mark.parametrize("kind", [Etcd, ZooKeeper])
def test_an_ipv6_address_in_brackets(start, keep, kind):
    store = keep(kind()).start()
    try:
        relay = keep(Relay(store.ports[0], store.write_marker, "::1", socket.AF_INET6))
    except OSError:
        pytest.skip("the loopback interface has no IPv6 address")
    assert start(**registry_settings(store.url("/ids", [relay.port], "[::1]"))).next_id() > 0


def test_changing_zookeepers_password_as_the_manual_says(start, keep):
    store = keep(ZooKeeper()).start()
    password = store.home / "password"
    password.write_text("OLD")
    settings = registry_settings(store.url("/snowflake"), snowflake_registry_user="ids",
                                 snowflake_registry_password_file=password)
    servers = [start(**settings), start(**settings)]
    hours = iter(range(1, 9))

    def renew_all():
        hour = next(hours)
        for server in servers:
            server.set_clock(hour * 3600)  # past the lease
            assert server.next_id() > 0
        assert servers[0].value("SELECT count(*) FROM snowflake_cluster WHERE state = 'unreadable'") == 0

    def client(commands):
        run("java", "-cp", "/usr/share/java/zookeeper.jar", "org.apache.zookeeper.ZooKeeperMain",
            "-server", f"127.0.0.1:{store.ports[0]}", input=commands)

    both, only_new = examples("docs/registry.md", "text", "Changing a password")
    renew_all()
    client(both)
    password.write_text("NEW")
    for server in servers:
        server.reload()
        renew_all()
    client(only_new)
    renew_all()
    password.write_text("OLD")
    wait_for_error(start(**settings), "no permission")


@pytest.mark.every_version
def test_libraries_that_are_found_through_dynamic_library_path(start, keep):
    store = keep(Etcd()).start()
    server = start()
    if server.connect().info.server_version < 180000:
        pytest.skip("before 18, extensions are always loaded from $libdir")
    server.stop()
    # A private install, from which the libraries are moved elsewhere.
    install = store.home / "install"
    run("cp", "-al", server.bin.parent, install)
    run("mv", "-t", store.home, *install.glob("lib/**/snowflake*.so"))
    server.configure(**registry_settings(store.url("/ids")), dynamic_library_path=f"{store.home}:$libdir")
    assert server.switch_to(install).next_id() > 0
