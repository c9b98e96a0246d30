"""etcd and ZooKeeper ensembles on loopback, behind one interface."""
import base64
import contextlib
import json
import shutil
import signal
import socket
import ssl
import urllib.request

from kazoo.client import KazooClient
from kazoo.security import make_digest_acl

from harness.process import TOOLS, WORK, free_port, give_away, need, new_directory, spawn, wait_for


class Ensemble:
    def __init__(self, size=1):
        need(self.tool)
        self.home = new_directory()
        self.members = range(size)
        self.ports = [free_port() for _ in self.members]
        self.peer_ports = [(free_port(), free_port()) for _ in self.members]
        self.processes = {}

    def url(self, prefix, ports=None, host="127.0.0.1"):
        endpoints = ",".join(f"{host}:{port}" for port in ports or self.ports)
        return f"{self.scheme}://{endpoints}{prefix}"

    def start(self):
        for member in self.members:
            if member not in self.processes:
                self.processes[member] = spawn(self.home / f"log{member}", *self.command(member))
        self.leader()
        return self

    def stop(self, *members):
        for member in members or list(self.processes):
            process = self.processes.pop(member)
            process.kill()
            process.wait()

    @contextlib.contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextlib.contextmanager
    def hung(self, *members):
        processes = [self.processes[member] for member in members or self.members]
        for process in processes:
            process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            for process in processes:
                process.send_signal(signal.SIGCONT)

    def put(self, key, value):
        self.put_all({key: value})

    def leader(self):
        return wait_for(lambda: list(filter(self.leads, self.processes)), ignoring=OSError)[0]

    def destroy(self):
        self.stop()
        shutil.rmtree(self.home)


class Etcd(Ensemble):
    tool, program = "etcd", TOOLS / "bin/etcd"
    write_marker = b"request_put"

    def __init__(self, size=1, certificates=None):
        super().__init__(size)
        self.certificates = certificates
        self.scheme = "etcds" if certificates else "etcd"
        self.http = "https" if certificates else "http"

    def command(self, member):
        peers = [f"http://127.0.0.1:{port}" for port, _ in self.peer_ports]
        client = f"{self.http}://127.0.0.1:{self.ports[member]}"
        folder = self.certificates
        return [self.program, f"--name=m{member}", "--election-timeout=500",
                "--heartbeat-interval=50", f"--listen-client-urls={client}",
                f"--advertise-client-urls={client}", f"--listen-peer-urls={peers[member]}",
                f"--initial-advertise-peer-urls={peers[member]}",
                "--initial-cluster=" + ",".join(f"m{n}={peers[n]}" for n in self.members),
                *([f"--cert-file={folder}/server.crt", f"--key-file={folder}/server.key",
                   f"--trusted-ca-file={folder}/ca.crt", "--client-cert-auth"] if folder else [])]

    def call(self, method, member=0, **request):
        context = ssl.create_default_context(cafile=self.certificates and self.certificates / "ca.crt")
        if self.certificates:
            context.load_cert_chain(self.certificates / "client.crt", self.certificates / "client.key")
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}),
                                             urllib.request.HTTPSHandler(context=context))
        for field in {"key", "value"} & request.keys():
            request[field] = base64.b64encode(request[field].encode()).decode()
        with opener.open(f"{self.http}://127.0.0.1:{self.ports[member]}/v3/{method}",
                         json.dumps(request).encode(), timeout=5) as reply:
            return json.load(reply)

    def leads(self, member):
        status = self.call("maintenance/status", member)
        return status.get("leader") == status["header"]["member_id"]

    def put_all(self, values):
        for key, value in values.items():
            self.call("kv/put", key=key, value=value)

    def get(self, key):
        return base64.b64decode(self.call("kv/range", key=key)["kvs"][0].get("value", "")).decode()

    def require_login(self, prefix, user, password):
        def encoded(text):
            return base64.b64encode(text.encode()).decode()

        for name, secret in [("root", "root"), (user, password)]:
            self.call("auth/role/add", name=name)
            self.call("auth/user/add", name=name, password=secret)
            self.call("auth/user/grant", user=name, role=name)
        self.call("auth/role/grant", name=user, perm=dict(
            permType="READWRITE", key=encoded(prefix + "/"), range_end=encoded(prefix + "0")))
        self.call("auth/enable")


class Etcd35(Etcd):
    tool, program = "etcd-3.5", WORK / "etcd-3.5/usr/bin/etcd"


class ZooKeeper(Ensemble):
    tool = scheme = "zookeeper"
    write_marker = b"horizon"

    def command(self, member):
        data = self.home / f"data{member}"
        data.mkdir(exist_ok=True)
        (give_away(data) / "myid").write_text(str(member))
        lines = [f"dataDir={data}", f"clientPort={self.ports[member]}", "clientPortAddress=127.0.0.1",
                 "tickTime=200", "initLimit=100", "syncLimit=10", "maxSessionTimeout=40000",
                 "admin.enableServer=false", "forceSync=no", "preAllocSize=64"]
        if len(self.members) > 1:
            lines += [f"server.{n}=127.0.0.1:{a}:{b}" for n, (a, b) in enumerate(self.peer_ports)]
        (data / "zoo.cfg").write_text("\n".join(lines))
        return ["java", "-Xrs", "-Xmx128m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
                "-XX:-UsePerfData", "-cp", "/usr/share/java/zookeeper.jar",
                "org.apache.zookeeper.server.quorum.QuorumPeerMain", data / "zoo.cfg"]

    def leads(self, member):
        with socket.create_connection(("127.0.0.1", self.ports[member]), timeout=2) as connection:
            connection.sendall(b"srvr")
            status = connection.makefile().read()
        return "Mode: leader" in status or "Mode: standalone" in status

    @contextlib.contextmanager
    def client(self):
        client = KazooClient(f"127.0.0.1:{self.ports[0]}")
        client.start()
        try:
            yield client
        finally:
            client.stop()
            client.close()

    def put_all(self, values):
        with self.client() as client:
            for key, value in values.items():
                client.ensure_path(key)
                client.set(key, value.encode())

    def get(self, key):
        with self.client() as client:
            return client.get(key)[0].decode()

    def require_login(self, prefix, user, password):
        with self.client() as client:
            client.create(prefix, acl=[make_digest_acl(user, password, all=True)])


def registry_settings(url, **settings):
    return {"shared_preload_libraries": "snowflake, snowflake_registry", "snowflake_node_id": None,
            "snowflake_registry": url, "snowflake_registry_pool": "0-63", **settings}
