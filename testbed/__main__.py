"""Starts the cluster, runs a command inside it, and removes the cluster.

The command gets the node's network, cgroups and KUBECONFIG. Nothing inside has a route out.
"""

import os
import sys

from . import node, sandbox


def main() -> int:
    command = sys.argv[1:] or ["bash"]
    if os.getpid() != 1:
        return sandbox.run([sys.executable, "-m", "testbed", *command])
    sandbox.furnish()
    node.boot()
    child = os.posix_spawnp(command[0], command, os.environ)
    # As init, this process inherits every orphan; and when it ends, the kernel ends all the rest.
    while (ended := os.wait())[0] != child:
        pass
    return os.waitstatus_to_exitcode(ended[1])


sys.exit(main())
