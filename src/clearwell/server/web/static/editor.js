// The code editors of a page: saving without overwriting another's change, and running one block.

import * as CM from "/codemirror/index.js";
import { api, beforeSending, pairs, toast } from "/static/app.js";

const variables = document.getElementById("variables");
const dark = matchMedia("(prefers-color-scheme: dark)").matches;

class File {
  constructor(holder) {
    const { path, text, version } = JSON.parse(holder.dataset.file);
    this.card = holder.closest(".file");
    this.url = `/api/files?${new URLSearchParams({ path })}`;
    this.saving = Promise.resolve();
    const language = new CM.Compartment();
    const shortcut = (key, action) => ({ key, run: () => (this.do(action), true) });
    this.view = new CM.EditorView({
      doc: text,
      parent: holder,
      extensions: [
        CM.keymap.of([shortcut("Mod-s", "save"), shortcut("Mod-Enter", "run"), CM.indentWithTab]),
        CM.basicSetup,
        CM.indentUnit.of(/\.ya?ml$/.test(path) ? "  " : "    "),
        CM.EditorView.contentAttributes.of({ "aria-label": path }),
        CM.EditorView.updateListener.of(({ docChanged }) => {
          if (docChanged) this.say(this.changed ? "Not saved" : "");
        }),
        language.of([]),
        dark ? CM.oneDark : [],
      ],
    });
    this.saved = { text: this.text, version };
    CM.LanguageDescription.matchFilename(CM.languages, path)
      ?.load()
      .then((support) => this.view.dispatch({ effects: language.reconfigure(support) }));
    this.card.addEventListener("click", ({ target }) => target.dataset.do && this.do(target.dataset.do));
  }

  get text() {
    return this.view.state.doc.toString();
  }

  get changed() {
    return this.text !== this.saved.text;
  }

  say(state) {
    this.card.querySelector(".state").textContent = state;
  }

  do(action) {
    this[action]().catch((error) => toast(error.message));
  }

  /** One save at a time, or the second would take the first for someone else's change. */
  save() {
    this.saving = this.saving.catch(() => {}).then(() => this.changed && this.write());
    return this.saving;
  }

  async write() {
    const [text, conflict] = [this.text, this.card.querySelector(".conflict")];
    try {
      const { version } = await api("PUT", this.url, { text, version: this.saved.version });
      this.saved = { text, version };
      conflict.hidden = true;
      this.say(this.changed ? "Not saved" : "Saved");
    } catch (error) {
      conflict.hidden = error.status !== 409;
      conflict.querySelector("pre").textContent = error.message;
      throw error;
    }
  }

  async reload() {
    this.saved = await api("GET", this.url);
    const whole = { from: 0, to: this.view.state.doc.length, insert: this.saved.text };
    this.view.dispatch({ changes: whole, annotations: CM.isolateHistory.of("full") });
    this.card.querySelector(".conflict").hidden = true;
    this.say("Loaded. Undo brings your text back.");
  }

  async run() {
    const [button, output] = ["[data-do=run]", ".output"].map((it) => this.card.querySelector(it));
    if (!button || button.disabled) return;
    button.disabled = true;
    output.innerHTML = '<p class="verdicts"><span class="status running">running</span></p>';
    try {
      await saveAll();
      const url = `/api/blocks/run?${new URLSearchParams({ path: variables.dataset.folder })}`;
      const body = { name: this.card.dataset.block, variables: pairs(variables.value) };
      output.innerHTML = (await api("POST", url, body)).html;
    } catch (error) {
      output.innerHTML = '<div class="problem" role="alert"><pre></pre></div>';
      output.querySelector("pre").textContent = error.message;
    } finally {
      button.disabled = false;
    }
  }
}

const files = [...document.querySelectorAll("[data-file]")].map((holder) => new File(holder));
const saveAll = () => Promise.all(files.map((file) => file.save()));

beforeSending.push(saveAll);
addEventListener("beforeunload", (event) => files.some((it) => it.changed) && event.preventDefault());
document.getElementById(location.hash.slice(1))?.scrollIntoView();

// Adding a block reloads the page, which must not cost the variables that were typed.
if (variables) {
  const key = `variables ${variables.dataset.folder}`;
  variables.value = sessionStorage.getItem(key) ?? "";
  variables.addEventListener("input", () => sessionStorage.setItem(key, variables.value));
}
