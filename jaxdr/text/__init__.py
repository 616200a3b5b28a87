"""From documents to counts, weights and topics."""
