# Each ${NAME} but POD_NAME comes from the secret `streamred`.
kafka:
  bootstrap_servers: kafka.example.com:9093
  security_protocol: SASL_SSL
  sasl_mechanism: SCRAM-SHA-512
  sasl_plain_username: ${KAFKA_USERNAME}
  sasl_plain_password: ${KAFKA_PASSWORD}
tables:
  pumps:
    input: {topic: pump-readings}
    output: {topic: pump-reducts}
    attributes: [temperature, pressure, vibration]
    decision: fault
    window: {objects: 1000000}
  fans:
    input: {topic: fan-readings}
    output: {topic: fan-reducts}
    attributes: [speed, current, noise]
    decision: fault
    window: {age: 7d}
# Shared by all pods, so that a table's new owner replays little.
snapshots:
  path: s3://example-bucket/streamred
  options:
    endpoint: https://s3.example.com
    access_key_id: ${S3_ACCESS_KEY_ID}
    secret_access_key: ${S3_SECRET_ACCESS_KEY}
http: {host: 0.0.0.0}  # for the probes and Prometheus; the network policy keeps others out
fleet:
  name: streamred-plant  # fixed, so that old and new pods meet while tables are added
  instance: ${POD_NAME}
