kafka:
  bootstrap_servers: kafka:19092
tables:
  pumps:
    input: {topic: telemetry}  # as Telegraf writes it
    output: {topic: pump-reducts}
    attributes:
      flow: fields.flow
      heat: fields.heat
      shake: fields.shake
      current: fields.current
      voltage: fields.voltage
      pressure: fields.pressure
      level: fields.level
      speed: fields.speed
    time: timestamp
    readings: {every: 1m, by: tags.machine}
    labels:
      input: {file: plant/maintenance.csv}  # edit it while the table runs; or use {topic: NAME}
      default: none
snapshots: {path: /var/lib/streamred/state}
http: {host: 0.0.0.0}  # inside the container; compose.yaml publishes it on loopback only
fleet: {instance: compose}  # a new container then takes the old one's place at once
