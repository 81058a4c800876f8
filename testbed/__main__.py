"""Starts the cluster, runs a command inside it, and removes the cluster.

The command gets the node's network, cgroups and KUBECONFIG. Nothing inside has a route out.
With TESTBED_NODE=virtual, the node is a virtual machine, and the command gets only its network.
"""

import os
import sys

from . import IS_VIRTUAL, node, sandbox, virtual_node


def main() -> int:
    command = sys.argv[1:] or ["bash"]
    if os.getpid() != 1:
        return sandbox.run([sys.executable, "-m", "testbed", *command])
    sandbox.furnish()
    node.boot(virtual_node.start if IS_VIRTUAL else node.start_node)
    child = os.posix_spawnp(command[0], command, os.environ)
    # As init, this process inherits every orphan; and when it ends, the kernel ends all the rest.
    while (ended := os.wait())[0] != child:
        pass
    return os.waitstatus_to_exitcode(ended[1])


sys.exit(main())
