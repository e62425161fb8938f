const { Pool } = require("pg");

const [url, mode] = process.argv.slice(2);
const text = "INSERT INTO outbox (address, body) VALUES ($1, 'Hello')";

async function main(pool) {
  const found = await pool.query({ name: "find", text: "SELECT address FROM customers WHERE id = $1", values: [1] });
  console.log(found.rows[0].address);
  if (mode === "write") {
    await Promise.all(["a", "b", "c"].map((to) => pool.query({ name: "add", text, values: [`${to}@customer.test`] })));
  }
  await pool.end();
}

main(new Pool({ connectionString: url }));
