# bulkhead's pools and settings. A key that is commented out shows its default, unless it says otherwise.
# After a change: bulkheadd --check, then bulkhead reload.

# required: refuse to start unless the kernel enforces all that the pools ask for. Or best-effort.
isolation: required

# Where jobs go that name no pool. A lone pool needs no such line, but this one keeps working when you add more.
default_pool: default

# Prometheus metrics: HOST:PORT, or off. The default is skipped if the port is taken; an address set here must bind.
#metrics: 127.0.0.1:9832

# true also takes the pools' CPUs away from the rest of the host. Every pool then needs cpus or cpu_count.
#reserve_cpus: false

# An example: a command that gets each alert as JSON on stdin.
#on_alert: [/usr/local/bin/notify]

# How much is kept of finished jobs.
#history:
#  age: 7d
#  jobs: 100000
#  size: 1G
#  job_output: 12M

pools:
  # Shares the CPUs that no other pool has taken, and runs one job for each of them.
  default:
    #queue: 1000          # jobs that may wait; 0 rejects when no slot is free
    #timeout: none        # from a job's start
    #setuid: false        # true lets sudo and sendmail work under submit and batch, as they do under run
    #spawn_for_sandboxes: false  # true lets containers and hardened units start jobs outside their sandbox
    #queue_timeout: 1h    # a job that has waited this long never starts; calls and leases have 5s by default
    #resources: {gpu: {items: [0, 1], env: CUDA_VISIBLE_DEVICES}}  # for `--use gpu`
    #kill_grace: 5s       # from SIGTERM to SIGKILL
    #leftovers: wait      # or kill: what happens to a job's other processes when its first exits
    #linger: 1min         # how long the job waits for them
    #alert_after: 30s     # the wait that raises an alert
    #tier: normal         # or critical, or sheddable

  # The rest are examples. Short jobs that someone waits for, on CPUs of their own:
  #thumbnails:
  #  cpus: 2-3            # CPUs by number: "cpus: 2" is CPU 2, not two CPUs
  #  concurrency: 4
  #  queue: 100
  #  timeout: 5s
  #  tier: critical
  #  breaker: {failure_rate: 50%, min_jobs: 10, window: 60s, open_for: 30s, probes: 1, ignore: [64, 65, 66]}
  #  fallback:
  #    command: [cat, /srv/placeholder.png]
  #    when: [rejected, expired, timed_out]
  #    concurrency: 4
  #    timeout: 10s

  # Heavy jobs, fenced in:
  #transcodes:
  #  cpu_count: 4         # bulkhead picks whole cores, on one NUMA node where they fit
  #  memory: 8G           # for the whole pool
  #  job_memory: 2G
  #  pids: 2000
  #  cpu_quota: 350%      # 100% is one CPU
  #  cpu_weight: 50       # 100 is the usual share
  #  allow: {users: [www-data], groups: [video]}

  # Work that can wait, on whatever is idle:
  #backups:
  #  cpu_count: 1
  #  borrow: all          # or a list of pools; they get their CPUs back at once
  #  io_max:              # for the disk under each path, in a second; needs cgroup v2
  #    /srv: {read: 50M, write: 20M, read_iops: 1000, write_iops: 500}

  # Processes that stay running and answer one "bulkhead call" at a time:
  #render:
  #  concurrency: 4
  #  worker:
  #    command: [python3, /srv/render.py]
  #    user: www-data
  #    min: 1
  #    idle_timeout: 30m
  #    max_calls: 10000
