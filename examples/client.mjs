// Send actions to `nextact serve` over a WebSocket, each exactly once, and hear of alerts.
//
//     node client.mjs http://127.0.0.1:8000 bench-1 "take metal base" "fit motor"
//
// Node 20 needs --experimental-websocket. The class also runs in a page that --allow-origin names.

const sleep = (seconds) => new Promise((wake) => setTimeout(wake, 1000 * seconds));

export class Session {
  #socket;
  #answered = () => {};

  // onTick gets every tick, also those between events, on which an alert may fire.
  constructor(server, name, { token, onTick = () => {} } = {}) {
    const url = `${server.replace(/^http/, "ws")}/v1/sessions/${encodeURIComponent(name)}/ticks`;
    const connect = () => {
      const socket = (this.#socket = new WebSocket(url, token ? ["bearer", token] : []));
      socket.onmessage = ({ data }) => {
        const tick = JSON.parse(data);
        if (!tick.error) onTick(tick);
        this.#answered(tick);
      };
      socket.onclose = socket.onerror = async () => {
        socket.onclose = socket.onerror = null;
        this.#answered(null);
        await sleep(0.5);
        connect();
      };
    };
    connect();
  }

  // The tick for an event. Every try has the same id and time, so only one is applied.
  // Await it before you send the next.
  async send(event, patience = 60) {
    const now = "start" in event || "end" in event ? {} : { time: Date.now() / 1000 };
    const sent = { id: Math.random().toString(36).slice(2), ...now, ...event };
    for (const until = Date.now() + 1000 * patience; Date.now() < until; ) {
      const answer = this.#socket.readyState === WebSocket.OPEN && (await this.#ask(sent));
      if (answer && !answer.error) return answer;
      if (answer && !answer.retry_after) throw new Error(answer.error);
      await sleep(answer?.retry_after ?? 0.05);
    }
    throw new Error("The server does not answer, or the token is wrong.");
  }

  #ask(event) {
    return new Promise((resolve) => {
      this.#answered = (answer) => (!answer || answer.id === event.id) && resolve(answer);
      this.#socket.send(JSON.stringify(event));
      setTimeout(resolve, 10_000, null);
    });
  }
}

if (globalThis.process?.argv[1]?.endsWith("client.mjs")) {
  const [server, name, ...actions] = process.argv.slice(2);
  const onTick = (tick) => tick.alerts.forEach((alert) => alert.fired && console.log(alert.name));
  const session = new Session(server, name, { token: process.env.NEXTACT_TOKEN, onTick });
  for (const action of actions) {
    const tick = await session.send({ action });
    console.log(`After ${action}: ${tick.next?.[0]?.action ?? "nothing"}`);
  }
  process.exit();
}
