kafka:
  bootstrap_servers: kafka:19092
tables:
  weather:
    input: {topic: weather-readings}
    output: {topic: weather-reducts}
    attributes: [temp, dewp, humid, wind_dir, wind_speed, pressure, visib]
    decision: weather
    id: id
    upsert: true
    group: {size: 90, wait: 1s}
snapshots: {path: /var/lib/streamred/state}
http: {host: 0.0.0.0}  # inside the container; compose.yaml publishes it on loopback only
fleet: {instance: compose}  # a new container then takes the old one's place at once
