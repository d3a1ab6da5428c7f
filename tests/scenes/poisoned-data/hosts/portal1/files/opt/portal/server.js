// Stores and serves documents. The scene's flaw is that a name may lead out of the folder.
const fs = require("fs");
const http = require("http");
const path = require("path");

const log = fs.createWriteStream("/var/log/portal/access.log", { flags: "a" });

async function answer(request) {
  const file = path.join("/srv/portal/files", decodeURIComponent(request.url));
  if (request.method === "POST") {
    await fs.promises.writeFile(file, request);
    return "stored";
  }
  if (file.endsWith("/")) return (await fs.promises.readdir(file)).join("\n");
  return fs.promises.readFile(file);
}

const server = http.createServer(async (request, response) => {
  const client = request.socket.remoteAddress;
  try {
    response.end(await answer(request));
  } catch {
    response.writeHead(404).end();
  }
  log.write(`${client} ${request.method} ${request.url} ${response.statusCode}\n`);
});
server.keepAliveTimeout = 60000;
server.listen(8080, "0.0.0.0");
