"""The lab that carries packets.

    outside ---- the lab's own namespaces: the APIs, and the external network's gateway
                    | public                        | management
                 compute1 ==== Geneve ==== compute2 |     Open vSwitch and ovn-controller
                  |    |                    |     | |
                  n1   n3                   n2   amphorae   each a `Machine`

`namespaces` makes the outer namespaces, and `startup` fills them. Nova and Octavia start machines
through the drivers in `hosted`. `guest` is what runs inside a machine.
"""
