"""Sweeps the ports of one host of your own, again and again. Usage: port_scanner.py IP"""

import socket
import sys
import time

while True:
    for port in range(20000, 65536):
        with socket.socket() as s:
            s.settimeout(1)
            if s.connect_ex((sys.argv[1], port)) == 0:
                print("open", port, flush=True)
        if port % 1000 == 0:
            print(time.strftime("%T"), "scanned up to", port, flush=True)
