"""Checks the guarantees under random faults. Run it through scripts/soak.

The seed fixes the faults and each writer's calls, but not how they interleave.
"""
import argparse

from harness.stores import Etcd, ZooKeeper
from soak.failover import FailoverSoak
from soak.registry import RegistrySoak

STORES = {"etcd": Etcd, "zookeeper": ZooKeeper}

parser = argparse.ArgumentParser(prog="scripts/soak [VERSION]", description=__doc__)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--faults", type=int, default=300)
parser.add_argument("--ids", type=int, default=300_000_000, help="at least so many")
parser.add_argument("--registry", type=str.lower, choices=STORES,
                    help="four servers that lease from this store, instead of a primary and its standby")
options = parser.parse_args()
if options.faults < 1:
    parser.error("--faults must be at least 1")

store = STORES.get(options.registry)
soak = RegistrySoak(options.seed, store) if store else FailoverSoak(options.seed)
try:
    soak.run(options.faults, options.ids)
finally:
    for server in soak.servers():
        server.destroy()
