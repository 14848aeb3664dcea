// Users' text only ever enters the page as text nodes.
const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

async function post(path, body) {
  const response = await fetch(path, {
    method: "POST",
    headers: { "Content-Type": "application/json", "X-Api-Key": byId("key").value },
    body: JSON.stringify({ ...body, policy: byId("policy").value || null }),
  });
  const result = await response.json();
  if (!response.ok) throw new Error(result.error.message);
  return result;
}

function highlighted(text, spans) {
  const characters = [...text]; // spans count code points, not UTF-16 units
  const cut = (start, end) => characters.slice(start, end).join("");
  const line = element("p", "text");
  let done = 0;
  for (const { start, end, label } of spans) {
    line.append(cut(done, start), Object.assign(element("mark", "", cut(start, end)), { title: label }));
    done = end;
  }
  line.append(cut(done));
  return line;
}

// Rewrites are local edits, so looking for the nearest point where both sides agree is enough.
function difference(before, after) {
  const [old, fresh] = [before, after].map((text) => text.match(/\s*(?:[\p{L}\p{N}']+|\S)/gu) ?? []);
  const line = element("p", "text");
  let [i, j] = [0, 0];
  const agree = (a, b) => (a === old.length && b === fresh.length) || (a < old.length && old[a].trim() === fresh[b]?.trim());
  const resume = () => {
    for (let distance = 0; ; distance++)
      for (let added = 0; added <= distance; added++)
        if (agree(i + distance - added, j + added)) return [i + distance - added, j + added];
  };
  while (i < old.length || j < fresh.length) {
    const [a, b] = resume();
    if (a > i) line.append(element("del", "", old.slice(i, a).join("")));
    if (b > j) line.append(element("ins", "", fresh.slice(j, b).join("")));
    line.append(fresh[b] ?? "");
    [i, j] = [a + 1, b + 1];
  }
  return line;
}

function scores(verdict) {
  const all = { offensive: verdict.offensive, ...verdict.categories, ...(verdict.stance ? verdict.risks : {}) };
  const rows = Object.entries(all).flatMap(([name, value]) => [
    element("span", "", name.replaceAll("_", " ")),
    Object.assign(element("progress", verdict.reasons.includes(name) ? "flagged" : ""), { value, ariaLabel: name }),
    element("span", "", value.toFixed(2)),
  ]);
  return element("div", "scores", ...rows);
}

function onSubmit(id, output, work) {
  byId(id).addEventListener("submit", async (event) => {
    event.preventDefault();
    const button = event.target.querySelector("button");
    button.disabled = true;
    try {
      await work(output);
    } catch (error) {
      output.append(element("p", "error", error.message));
    }
    button.disabled = false;
    output.scrollTop = output.scrollHeight;
  });
}

onSubmit("filter", byId("result"), async (output) => {
  const text = byId("message").value;
  output.replaceChildren();
  const decision = await post("v1/filter", { text, context: [byId("context").value], role: byId("role").value });
  const { verdict } = decision;
  const notes = [decision.reason, verdict.stance && `stance: ${verdict.stance}`, decision.support && "the writer may need support"];
  output.append(
    element("p", "", element("span", `action ${decision.action}`, decision.action), notes.filter(Boolean).join(" · ")),
    highlighted(text, verdict.spans),
    decision.action === "rephrase" ? difference(text, decision.text) : "",
    scores(verdict),
  );
});

let history = [];
onSubmit("chat", byId("transcript"), async (output) => {
  const message = byId("said").value;
  output.append(element("p", "user", message));
  const reply = await post("v1/respond", { message, history });
  history = reply.history;
  byId("said").value = "";
  if (reply.user.action === "rephrase") output.append(element("p", "note", `the model saw: ${reply.user.text}`));
  for (const { name, role, outcome, seconds } of reply.stages)
    output.append(element("p", "note", `${name} (${role}): ${outcome} · ${Math.round(seconds * 1000)} ms`));
  output.append(element("p", "bot", reply.text));
});
