// @ts-check
// Logs 105 lines to a URL, in "single" requests or in "batch" mode, and prints the events that winston emits.
import winston from "winston";

const [address = "", mode] = process.argv.slice(2);
const url = new URL(address);

const transport = new winston.transports.Http({
  host: url.hostname,
  port: Number(url.port),
  path: url.pathname + url.search,
  // The recipe has a bearer token. winston sends Basic credentials only if both parts are set.
  auth: { username: "winston", password: process.env.TOKEN ?? "" },
  batch: mode === "batch",
  batchInterval: 1000,
});
transport.on("logged", () => console.log("logged"));
transport.on("warn", (/** @type {Error} */ error) => console.log("warn:", error.message));
transport.on("error", (/** @type {Error} */ error) => console.log("error:", error.message));

const logger = winston.createLogger({
  format: winston.format.combine(winston.format.timestamp(), winston.format.errors({ stack: true })),
  transports: [transport],
});

// No table takes the first line. The second is invalid, and must not take its batch with it.
logger.error(new Error("not a request"));
logger.info("request", { route: "/café", ms: "slow" });

for (let ms = 1; ms <= 100; ms++) {
  logger.info("request", { route: "/café", ms });
}
for (const ms of [1000, 3000, 2000]) {
  logger.error("request", { route: "/café", ms });
}
