# `streamred run` reads this file. As it stands, it streams the packaged weather sample and prints
# each change of the reduct. `streamred init FILE` writes a configuration for your own data, and
# docs/reference/configuration.md describes every setting.
#
# Relative paths start at this file. Any value may hold ${NAME} or ${NAME:-default}, which is
# filled in from the environment.

tables:
  weather:                                       # the table's name
    input: {file: streamred/sample/weather.csv}  # "-" is JSON Lines on standard input
    alpha: 0.8                                   # exact reducts; without it, those that predict
    group: {size: 50, wait: 1s}                  # a group closes at whichever comes first

    # To read and write topics, use these in place of `input` above, and set `kafka` below.
    # input: {topic: weather-readings}
    # output: {topic: weather-reducts}           # default: standard output
    # dead_letters: {topic: weather-rejects}     # default: the output's name + .rejected
    # attributes: [temp, dewp, humid, wind_dir, wind_speed, pressure, visib]  # a topic needs them

    # How objects are read
    # decision: weather          # the field that holds the class; default: decision
    # id: id                     # names objects in witnesses; "@key" is the Kafka key
    # time: measured_at          # for age windows and upserts (the sample has no such field)
    # categories: []             # the attributes that are nominal; the rest are numeric
    # max_missing: 0.5           # an object may lack this share of the attributes that still arrive
    # radius: {temp: 0.5}        # widens an attribute's values on both sides

    # Which objects are held
    # window: {objects: 100000}  # or {age: 7d}; per_class: true gives each class its own
    # upsert: true               # a repeated id replaces its object; a tombstone deletes it
    # max_objects: 10000000      # a clear stop beyond it; default: what fits in memory

    # Which reduct is chosen
    # size: 2                    # at most so many attributes, where there is no `alpha`
    # relation: dominance        # when intervals are similar; default: jaccard
    # tolerance: 0.01            # the share of the positive region that it may give up
    # keep: [pressure]           # always in the reduct
    # exclude: [visib]           # as if absent
    # cost: {wind_dir: 3}        # prefer cheap attributes; each costs 1 by default

# kafka:                         # needed only where a table names a topic
#   bootstrap_servers: localhost:9092
#   security_protocol: SASL_SSL  # the other keys reach kafka-python
#   ssl_cafile: ca.pem
#   sasl_mechanism: SCRAM-SHA-512
#   sasl_plain_username: streamred
#   sasl_plain_password: ${KAFKA_PASSWORD}

# snapshots: {path: ./state, every: 60s}    # for topic outputs; a folder or s3://bucket/prefix
# http: {host: 127.0.0.1, port: 9464}       # the live page, /metrics and the probes
# fleet: {name: plant-a, instance: node-1}  # instances with one fleet name share the tables
