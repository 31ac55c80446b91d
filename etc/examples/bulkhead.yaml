# The pools of the examples beside this file:
#   bulkheadd --config bulkhead.yaml
# A daemon that is not root's needs its own user's name in place of `nobody`.
pools:
  fast:
    concurrency: 2
    timeout: 10s
    worker:
      command: [python3, /usr/share/doc/bulkhead/examples/worker.py]
      user: nobody
      min: 1
  slow:
    concurrency: 2
    queue: 2
    timeout: 2s
