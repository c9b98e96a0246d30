"""Checks an install whose registry was built without ZooKeeper."""
import psycopg
import pytest

from harness.cluster import Cluster
from harness.process import free_port
from harness.stores import Etcd, registry_settings

store = Etcd().start()
server = Cluster(**registry_settings(store.url("/ids")))
try:
    server.start().sql("CREATE EXTENSION snowflake")
    assert server.next_id() > 0
    server.configure(snowflake_registry=f"zookeeper://127.0.0.1:{free_port()}/ids")
    with pytest.raises(psycopg.Error, match="built without ZooKeeper"):
        server.restart().next_id()
    print("Without ZooKeeper's client, etcd works, and asking for ZooKeeper is an error.")
finally:
    server.destroy()
    store.destroy()
