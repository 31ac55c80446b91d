x-base: &base {timeout: 1h 30min, queue: "5"}
default_pool: a
metrics: "[::1]:9832"
on_alert: [notify]
history: {age: 7d, size: 1.5G}
pools:
  a: {<<: *base, cpus: 2-3, memory: 512m, cpu_quota: 150%, tier: critical, allow: {users: [0]}}
  b:
    cpu_count: 3
    borrow: [a, c]
    io_max: {/srv: {read: 50M, write_iops: 500}}
    breaker: {failure_rate: 50%, probes: 2, ignore: [64]}
    fallback: {command: [cat], when: [failed]}
    worker: {command: [cat], user: 0, min: 1}
  c: {}
