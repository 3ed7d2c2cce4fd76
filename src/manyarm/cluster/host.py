"""The process that owns a local cluster. It prints the address, and lives until its input has a line or ends.

`local.py` starts it with a private HOME and the settings that keep Ray on loopback.
"""

import os
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import TCPServer

# What does not fit in the object store, Ray spills to the temporary folder.
_STORE_BYTES_A_CORE, _MOST_STORE_BYTES = 2**29, 2**33


def serve(home: Path, nodes: int) -> None:
    # Without this file, Ray asks the clouds' metadata addresses where it is running.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    # It posts a report even when usage statistics are off. This server turns that down.
    # An HTTPServer would look up its own name.
    sink = TCPServer(("127.0.0.1", 0), BaseHTTPRequestHandler)
    threading.Thread(target=sink.serve_forever, daemon=True).start()
    os.environ["RAY_USAGE_STATS_REPORT_URL"] = f"http://127.0.0.1:{sink.server_address[1]}/"

    from ray.cluster_utils import Cluster

    cluster, cores = Cluster(enable_token_auth=True), max((os.process_cpu_count() or 1) // nodes, 1)
    try:
        for _ in range(nodes):
            cluster.add_node(
                node_ip_address="127.0.0.1",
                num_cpus=cores,
                object_store_memory=min(cores * _STORE_BYTES_A_CORE, _MOST_STORE_BYTES),
                # On finding a TPU, Ray would ask a metadata address about it.
                resources={"TPU": 0},
                include_dashboard=False,
                include_log_monitor=False,
                no_monitor=True,
            )
        print(cluster.address, flush=True)
        sys.stdin.readline()
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    try:
        serve(Path(sys.argv[1]), int(sys.argv[2]))
    finally:
        shutil.rmtree(sys.argv[1], ignore_errors=True)
