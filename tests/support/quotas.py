"""Quotas for one client id. The admin client has no call for them."""

from kafka.protocol.admin import AlterClientQuotasRequest

from streamred.kafka.cluster import Cluster


def set_quotas(broker, client_id, **rates):
    entry = AlterClientQuotasRequest.EntryData
    entity = entry.EntityData(entity_type="client-id", entity_name=client_id)
    changes = [
        entry.OpData(key=key, value=float(rate), remove=False) for key, rate in rates.items()
    ]
    request = AlterClientQuotasRequest(entries=[entry(entity=[entity], ops=changes)])
    with Cluster.connect({"bootstrap_servers": broker.address}) as cluster:
        assert cluster.ask(None, request).entries[0].error_code == 0
    broker.await_changes()
