"""Usage: rpc_client.py HOST:PORT METHOD PAUSE PATIENCE. Calls a method of zoo.Work again and again; with no PAUSE,
once."""

import contextlib
import sys
import time

import grpc

address, method, pause, patience = sys.argv[1:]
call = grpc.insecure_channel(address).unary_unary(f"/zoo.Work/{method}")
while True:
    with contextlib.suppress(grpc.RpcError):
        call(b"", timeout=float(patience))
    if not pause:
        break
    time.sleep(float(pause))
