"""What takes the place of the resource manager and node managers on a Ray cluster.

    client (a Ray driver)
    ├─ a node actor on each node: the shuffle handler and the scratch folder
    └─ the master's actor (`am.backends.ray`)
       └─ container actors, which hold CPUs and memory, and run one container at a time

Ray ends an actor when its owner ends, so nothing outlives the client.
"""
