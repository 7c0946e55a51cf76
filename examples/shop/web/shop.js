// Whatever comes from the server or the visitor is written with textContent, so it stays text.
const $ = id => document.getElementById(id);
const say = (id, text) => { $(id).textContent = text; };
const sleep = ms => new Promise(wake => setTimeout(wake, ms));
const randomID = () => crypto.getRandomValues(new BigUint64Array(2)).join("-");

const productPath = "api/products/lantern";
const orderPath = () => `${productPath}/orders/${sessionStorage.order}`;
sessionStorage.secret ??= randomID(); // each tab is a buyer

let free = null; // null while unknown
let expires = null; // when the visitor's hold ends, if there is one
let busy = false;
let skew = 0; // how far the shop's clock is ahead of the visitor's, to within a second

// call repeats a request until the answer is final. It throws a refusal, with its code.
async function call(method, path, body, tries = 10) {
  for (;;) {
    const headers = { Authorization: `Bearer ${sessionStorage.secret}` };
    const response = await fetch(path, { method, headers, body: JSON.stringify(body) }).catch(() => null);
    const answer = await response?.json().catch(() => null);
    if (answer) skew = Date.parse(response.headers.get("Date")) + 999 - Date.now() || 0;
    if (answer && response.ok) return answer;
    if (answer && response.status < 500 && response.status !== 429) throw Object.assign(new Error(answer.message), { code: answer.error });
    if (--tries === 0) throw new Error("The shop did not answer. It is safe to try again.");
    await sleep(1000);
  }
}

async function showProduct() {
  const product = await call("GET", productPath, undefined, Infinity);
  say("name", product.name);
  say("description", product.description);
  say("price", (product.cents / 100).toLocaleString("en", { style: "currency", currency: "EUR" }));
  say("limit", product.per_buyer ? `Limit ${product.per_buyer} per buyer.` : "");
}

// The visitor's order

function showButtons() {
  $("buy").hidden = expires !== null;
  $("pay").hidden = $("cancel").hidden = expires === null;
  $("buy").disabled = busy || free === 0 && !sessionStorage.order;
  $("pay").disabled = $("cancel").disabled = $("forget").disabled = busy;
  say("buy", free === 0 ? "Sold out" : "Buy one");
  say("countdown", expires === null ? "" : `Held for ${Math.max(0, Math.ceil((expires - Date.now()) / 1000))} s`);
}

const endings = { sold: "Paid. It's yours!", cancelled: "Cancelled.", lapsed: "The hold ran out.", refunded: "Refunded." };

function endOrder(message) {
  delete sessionStorage.order;
  expires = null;
  say("status", message);
}

// act sends a request about the order. The order's id is kept until a final answer ends it, so a retry never buys twice.
async function act(method, action = "", body) {
  busy = true;
  say("status", "");
  showButtons();
  try {
    const order = await call(method, orderPath() + action, body);
    if (order.state in endings) endOrder(endings[order.state]);
    else expires = Date.parse(order.expires) - skew;
  } catch (error) {
    if (error.code) endOrder(error.message);
    else say("status", error.message);
  }
  busy = false;
  showButtons();
}

$("buy").onclick = () => {
  sessionStorage.order ??= randomID();
  act("PUT", "", { quantity: 1 });
};
$("pay").onclick = () => act("POST", "/pay");
$("cancel").onclick = () => act("POST", "/cancel");

// Live counts and the feed

const verbs = { reserved: "reserved", sold: "bought", cancelled: "cancelled", lapsed: "let go of", refunded: "returned" };

function showLink(live) {
  say("link", live ? "Live" : "Reconnecting");
  $("link").classList.toggle("good", live);
}

function feedLine(event) {
  const line = document.createElement("li"), time = document.createElement("time");
  line.className = `dot ${event.state}`;
  time.textContent = new Date(event.at).toLocaleTimeString();
  line.append(`Buyer ${event.buyer.slice(0, 4)} ${verbs[event.state]} ${event.quantity}`, time);
  return line;
}

function watch(resumed) {
  const stream = new EventSource("api/live");
  stream.onmessage = message => {
    const { levels, feed, controls } = JSON.parse(message.data);
    resumed = false;
    $("controls").hidden = !controls;
    showLink(levels !== null);
    free = levels?.free ?? null;
    for (const [name, count] of Object.entries(levels ?? {})) {
      say(name, count.toLocaleString());
      $(`${name}-bar`).style.flexGrow = count;
    }
    if (feed) $("feed").replaceChildren(...feed.map(feedLine));
    showButtons();
  };
  // The shop ends each stream after a while, so only a second failure in a row is news.
  stream.onerror = () => {
    stream.close();
    if (resumed) showLink(false);
    setTimeout(watch, resumed ? 1000 : 0, true);
  };
}

// The delivery estimate

let nextEstimate, estimates = 0;

async function showEstimate() {
  clearTimeout(nextEstimate);
  const turn = ++estimates, town = $("town").value.trim();
  const estimate = town && await call("GET", `api/delivery?${new URLSearchParams({ town })}`).catch(() => null);
  if (turn !== estimates) return; // overtaken
  if (!estimate) return say("estimate", "");
  say("estimate", estimate.fallback ? `Usually within ${estimate.days} days` : `Reaches ${estimate.town} in ${estimate.days} days`);
  say("breaker", `Breaker ${estimate.breaker}`);
  $("breaker").classList.toggle("good", !estimate.fallback);
  $("failing").checked = estimate.failing;
  if (estimate.fallback) nextEstimate = setTimeout(showEstimate, 500);
}

$("town").oninput = () => {
  clearTimeout(nextEstimate);
  nextEstimate = setTimeout(showEstimate, 250);
};

// The demo's controls

function report(good, verdict, totals = "", outcomes = "") {
  $("report").hidden = false;
  $("report").classList.toggle("good", good);
  say("verdict", verdict);
  say("totals", totals);
  say("outcomes", outcomes);
}

function control(id, work) {
  $(id).onclick = async () => {
    $(id).disabled = true;
    await work().catch(error => report(false, error.message));
    $(id).disabled = false;
  };
}

const outcomeNames = { walked_away: "cancelled", sold_out: "found it sold out" };

control("crowd", async () => {
  report(false, "The crowd is shopping…");
  const { outcomes, repeats, audit } = await call("POST", "api/demo/crowd", { buyers: 500 }, 1); // a repeat would be a second crowd
  const clean = audit.differences.length === 0;
  const counts = Object.entries(outcomes).map(([name, count]) => `${count} ${outcomeNames[name] ?? name}`);
  report(clean, clean ? "Redis and SQL agree, order by order" : `They differ. ${audit.differences[0]}`,
    `${audit.redis.sold} sold in Redis, ${audit.sql.sold} in SQL, of ${audit.sql.free + audit.sql.held + audit.sql.sold} units.` +
      (audit.pending ? ` Payments under way: ${audit.pending}.` : ""),
    `${counts.join(", ")}. ${repeats} requests were sent twice.`);
});
control("restock", async () => {
  await call("PUT", `api/demo/restocks/${randomID()}`);
  $("report").hidden = true;
});
control("failing", async () => {
  ++estimates; // one that is on its way would put the switch back
  await call("PUT", "api/demo/courier", { failing: $("failing").checked });
  showEstimate();
});
$("forget").onclick = () => {
  sessionStorage.secret = randomID();
  endOrder("You are a new buyer.");
  showButtons();
};

showProduct().catch(error => say("status", error.message));
showEstimate();
watch(false);
if (sessionStorage.order) act("GET");
setInterval(() => !busy && expires !== null && expires < Date.now() ? act("GET") : showButtons(), 500); // the shop decides when a hold is over
