CREATE DATABASE IF NOT EXISTS production;
USE production;
CREATE TABLE customers (id INT PRIMARY KEY AUTO_INCREMENT, name VARCHAR(40) COLLATE utf8mb4_bin, initial CHAR(1) AS (left(name, 1)) STORED);
CREATE TABLE outbox (id INT PRIMARY KEY AUTO_INCREMENT, body TEXT);
CREATE TABLE history (what TEXT);
CREATE TABLE visits (n INT) ENGINE = MyISAM;
INSERT INTO customers (name) VALUES ('Ann'), ('Bo;b');
CREATE VIEW b_names AS SELECT name, 'é' AS mark FROM production.customers;
CREATE VIEW a_names AS SELECT name FROM b_names;
/*M! CREATE SEQUENCE tickets */;

DELIMITER $$
/*!50003 CREATE*/ /*!50017 DEFINER=`root`@`localhost`*/ /*!50003 TRIGGER on_rename AFTER UPDATE ON customers
FOR EACH ROW BEGIN INSERT INTO history VALUES (NEW.name); END */$$
CREATE FUNCTION queued() RETURNS INT READS SQL DATA RETURN (SELECT count(*) FROM production.outbox)$$
DELIMITER ;

-- As a migration tool takes it, without DELIMITER.
CREATE PROCEDURE queue(keeps BOOL)
BEGIN
    START TRANSACTION;
    INSERT INTO outbox (body) VALUES ('for a moment');
    IF keeps THEN COMMIT; DELETE FROM outbox WHERE body = 'for a moment'; ELSE ROLLBACK; END IF;
END;
