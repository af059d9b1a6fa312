CREATE TABLE IF NOT EXISTS orders (
    id     bigint PRIMARY KEY,
    status enum('new', 'paid', 'shipped') NOT NULL,
    price  decimal(10, 2) NOT NULL
);

INSERT IGNORE INTO orders VALUES (1, 'new', 12.50), (2, 'new', 99.00), (3, 'paid', 7.25);
