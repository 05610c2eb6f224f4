"""Quotas for one client id. The admin client has no call for them."""

import time

from kafka.protocol.admin import AlterClientQuotasRequest


def set_quotas(cluster, client_id, **rates):
    entry = AlterClientQuotasRequest.EntryData
    entity = entry.EntityData(entity_type="client-id", entity_name=client_id)
    changes = [
        entry.OpData(key=key, value=float(rate), remove=False) for key, rate in rates.items()
    ]
    request = AlterClientQuotasRequest(entries=[entry(entity=[entity], ops=changes)])
    assert cluster.ask(None, request).entries[0].error_code == 0
    time.sleep(0.5)  # for the broker to apply it
