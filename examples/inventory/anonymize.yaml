# Orders hold nothing personal, so every column is copied as it is.
salt: "sandbox-salt"

tables:
  orders:
    # ClickHouse takes rows that differ in these columns for different rows.
    # When a status changes, Lethe marks the row under the old one as deleted.
    order_by: [id, status]
