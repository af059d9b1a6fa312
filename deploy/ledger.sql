-- The ledger. POSTGRES_DB creates the source, brew.
CREATE DATABASE lethe;
