// Whatever comes from the user or the server is shown through textContent, so it stays text.
const EXAMPLE = `public <order> = make me a (small | large) {size} (coffee | latte) {drink};
public <light> = turn (on | off) {state} the (kitchen | bedroom) {room} light;`;
const MOST_RESULTS = 50;
const TYPING_PAUSE_MS = 700;

const byId = (id) => document.getElementById(id);
let microphone = null; // while listening: its stream and its audio context
let socket = null;
let typingTimer = null;

function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function showResult(result) {
  const item = element("li", result.no_match ? "quiet" : "");
  if (result.no_match) item.textContent = "That was none of the phrases.";
  for (const { word, confidence } of result.words ?? []) {
    const shown = element("span", "word");
    shown.append(element("span", confidence !== null && confidence < 0.5 ? "doubtful" : "", word));
    if (confidence !== null) shown.append(element("small", "", `${Math.round(100 * confidence)}%`));
    item.append(shown, " ");
  }
  const meaning = element("div", "");
  if (result.rule) meaning.append(element("span", "slot", `<${result.rule}>`));
  for (const [name, value] of Object.entries(result.slots ?? {})) {
    meaning.append(element("span", "slot", `${name}: ${value}`));
  }
  item.append(meaning);
  byId("results").prepend(item);
  byId("results").children[MOST_RESULTS]?.remove();
}

function receive(message) {
  byId("partial").textContent = message.partial ?? "";
  if (message.error) {
    byId("error").textContent = message.error;
  } else if (message.ready) {
    byId("error").textContent = "";
    byId("guesses").textContent = message.guesses && `Guessed pronunciations:\n${message.guesses}`;
  } else if (!("partial" in message)) {
    showResult(message);
  }
}

function disconnect() {
  if (socket?.readyState === WebSocket.OPEN) socket.send("end"); // its last result is still shown
  else socket?.close();
  socket = null;
}

function connect() {
  disconnect();
  const opened = new WebSocket(new URL("listen", location.href.replace(/^http/, "ws")));
  const rate = Math.round(microphone.context.sampleRate);
  const settings = { grammar: byId("grammar").value, rate, partial: true, format: "json" };
  opened.onopen = () => opened.send(JSON.stringify(settings));
  opened.onmessage = (event) => receive(JSON.parse(event.data));
  opened.onclose = () => {
    if (opened !== socket || byId("error").textContent) return;
    byId("error").textContent = "The connection to the server was lost.";
    stop();
  };
  socket = opened;
}

function send(samples) {
  byId("level").value = Math.sqrt(Math.max(...samples) / 32767) || 0;
  if (socket?.readyState === WebSocket.OPEN) socket.send(samples);
}

async function start() {
  if (!navigator.mediaDevices) throw new Error("browsers allow it only on localhost, or over HTTPS");
  // The browser's own processing is made for telephone calls, and cuts the edges of words.
  const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
  const stream = await navigator.mediaDevices.getUserMedia({ audio });
  const context = new AudioContext();
  microphone = { stream, context };
  await context.audioWorklet.addModule("microphone.js");
  const mono = { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" };
  const node = new AudioWorkletNode(context, "microphone", mono);
  node.port.onmessage = (event) => send(event.data);
  context.createMediaStreamSource(stream).connect(node);
  connect();
  byId("listen").textContent = "Stop";
  byId("level").hidden = false;
}

function stop() {
  disconnect();
  microphone?.stream.getTracks().forEach((track) => track.stop());
  microphone?.context.close();
  microphone = null;
  byId("listen").textContent = "Start listening";
  byId("level").hidden = true;
}

byId("listen").onclick = async () => {
  if (microphone) return stop();
  byId("error").textContent = "";
  byId("listen").disabled = true;
  try {
    await start();
  } catch (error) {
    byId("error").textContent = `The microphone cannot be used: ${error.message}.`;
    stop();
  }
  byId("listen").disabled = false;
};

byId("grammar").oninput = () => {
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => microphone && connect(), TYPING_PAUSE_MS);
};

const info = await (await fetch("info")).json();
byId("grammar").value ||= info.grammar || (info.words.length ? "" : EXAMPLE);
if (info.words.length) byId("grammar").placeholder = "Leave this empty for the server's own grammar.";
byId("hint").textContent = info.any_words
  ? "You may type any words. A change takes effect at once."
  : `The model knows these words: ${info.words.slice(0, 100).join(", ")}${info.words.length > 100 ? " and more" : ""}.`;
