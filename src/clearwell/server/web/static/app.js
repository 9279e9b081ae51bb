// Sends forms to the API, opens dialogs, and keeps the live parts of a page fresh.

/** What must happen before any form is sent. The editor adds the saving of its files. */
export const beforeSending = [];

export async function api(method, url, body) {
  const headers = { "Content-Type": "application/json" };
  const reply = await fetch(url, { method, headers, body: body && JSON.stringify(body) });
  const content = reply.status === 204 ? {} : await reply.json();
  if (!reply.ok) throw Object.assign(new Error(content.error.message), { status: reply.status });
  return content;
}

/** The lines `name=value` of a text, as an object. */
export function pairs(text) {
  const lines = text.split("\n").filter((line) => line.trim());
  return Object.fromEntries(
    lines.map((line) => {
      const found = line.match(/^([^=]+)=(.*)$/);
      if (!found) throw new Error(`"${line}" is not name=value.`);
      return [found[1].trim(), found[2].trim()];
    }),
  );
}

export function toast(message) {
  const note = document.getElementById("toast");
  note.textContent = message;
  note.hidden = false;
  clearTimeout(toast.timer);
  toast.timer = setTimeout(() => (note.hidden = true), 8000);
}

/** A form's fields as JSON, where a dot in a name nests. Empty ones are left out. */
function bodyOf(form) {
  const body = {};
  for (const field of form.querySelectorAll("[name]")) {
    if (!field.value || (field.type === "radio" && !field.checked)) continue;
    const path = field.name.split(".");
    const key = path.pop();
    const parent = path.reduce((object, name) => (object[name] ??= {}), body);
    if (field.type === "checkbox") parent[key] = field.checked;
    else if ("pairs" in field.dataset) parent[key] = { ...parent[key], ...pairs(field.value) };
    else if ("list" in field.dataset) parent[key] = field.value.split(/[\s,]+/).filter(Boolean);
    else parent[key] = field.value;
  }
  return body;
}

const afterwards = {
  reload: () => location.reload(),
  edit: ({ path }) => location.assign(`/edit?${new URLSearchParams({ path })}`),
  block({ name }) {
    history.scrollRestoration = "manual";
    location.hash = `block-${name}`;
    location.reload();
  },
  run({ pipeline_run: run }) {
    const query = new URLSearchParams({ pipeline: run.pipeline_uuid });
    location.assign(`/runs/${encodeURIComponent(run.run_id)}?${query}`);
  },
  backfill({ parts, queued }) {
    const rest = queued < parts ? " The others are done or under way." : "";
    toast(`Queued ${queued} of ${parts} runs.${rest}`);
  },
  token({ pipeline_schedule: { url } }) {
    const dialog = document.getElementById("token");
    const example = '{"pipeline_run": {"variables": {"month": "01"}}}';
    dialog.querySelector("input").value = url;
    dialog.querySelector("pre").textContent = `curl ${url} \\\n  --json '${example}'`;
    dialog.addEventListener("close", () => location.reload());
    dialog.showModal();
    dialog.querySelector("input").select();
  },
};

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.api) return;
  event.preventDefault();
  const [button, fault] = [event.submitter, form.querySelector(".fault")];
  button.disabled = true;
  if (fault) fault.hidden = true;
  try {
    for (const step of beforeSending) await step();
    const reply = await api("POST", form.dataset.api, bodyOf(form));
    form.closest("dialog")?.close();
    afterwards[form.dataset.then](reply);
  } catch (error) {
    if (fault) Object.assign(fault, { textContent: error.message, hidden: false });
    else toast(error.message);
  } finally {
    button.disabled = false;
  }
});

document.addEventListener("click", ({ target }) => {
  if (target.dataset.open) document.getElementById(target.dataset.open).showModal();
  if ("close" in target.dataset) target.closest("dialog").close();
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-filter] select")) target.form.requestSubmit();
});

/** Whether replacing `part` would take something from under the user's hands. */
function inUse(part) {
  const selection = getSelection();
  const selected = !selection.isCollapsed && part.contains(selection.anchorNode);
  return selected || part.querySelector("dialog[open], :is(input, select):focus, :active");
}

async function refresh() {
  const parts = document.querySelectorAll("[data-live]");
  if (!parts.length) return;
  const started = performance.now();
  if (!document.hidden) {
    const reply = await fetch(location.href).catch(() => null);
    if (reply?.status === 401) return location.reload();
    const html = reply?.ok && (await reply.text().catch(() => null));
    document.getElementById("offline").hidden = Boolean(html);
    const fresh = new DOMParser().parseFromString(html || "", "text/html");
    for (const part of parts) {
      const next = fresh.getElementById(part.id);
      if (next && !next.isEqualNode(part) && !inUse(part)) replace(part, next);
    }
  }
  // A page that is slow to make is asked for less often.
  setTimeout(refresh, Math.max(1000, 10 * (performance.now() - started)));
}

function replace(part, next) {
  const scrolling = ".scroll, .graph, .follow";
  const places = [...part.querySelectorAll(scrolling)].map((it) => [it.scrollLeft, it.scrollTop]);
  part.replaceWith(next);
  next.querySelectorAll(scrolling).forEach((it, at) => places[at] && it.scrollTo(...places[at]));
}

setTimeout(refresh, 500);
