# The pools of the examples beside this file:
#   bulkheadd --config bulkhead.yaml
# A daemon that is not root's needs its own user's name in place of `nobody`.
pools:
  # For client.py.
  hashes:
    timeout: 10s
    worker: {command: [python3, /usr/share/doc/bulkhead/examples/worker.py], user: nobody}

  # For words.py and Words.java.
  words:
    concurrency: 2
    timeout: 10s
    worker: {command: [python3, /usr/share/doc/bulkhead/examples/words.py, --serve], user: nobody}

  # For service.py. Payments can take 4 of its threads, however long they hang.
  catalog: {concurrency: 8}
  payments: {concurrency: 2, queue: 2, timeout: 1s}
