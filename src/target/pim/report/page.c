#include "target/pim/report/page.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

const char *const activity_names[ACTIVITY_COUNT] = {"crossbars", "vector unit", "transfers", "waiting"};

static const char style[] =
    ":root{color-scheme:light dark;--ink:#1c2330;--soft:#626c7c;--line:#dde1e8;--paper:#fff;--tint:#f4f6f9;"
    "--wait:#dfe3ea;--alert:#c2410c}"
    "@media(prefers-color-scheme:dark){:root{--ink:#e6e9ef;--soft:#9aa4b5;--line:#333b49;--paper:#14181f;"
    "--tint:#1c222c;--wait:#323a48;--alert:#fb923c}}"
    "body{max-width:1100px;margin:0 auto;padding:32px 24px 64px;background:var(--paper);color:var(--ink);"
    "font:15px/1.5 system-ui,sans-serif;font-variant-numeric:tabular-nums}"
    "h1{margin:0;font-size:28px;overflow-wrap:anywhere}h2{margin:40px 0 2px;font-size:19px}"
    "span.layer{display:inline-block}p{margin:0 0 "
    "12px}.note,small,th{color:var(--soft)}small{display:block;font-size:13px}"
    ".figures{display:grid;grid-template-columns:repeat(auto-fit,minmax(160px,1fr));gap:10px;margin:20px 0 12px}"
    ".figures div,.verdict{padding:12px 14px;border-radius:8px;background:var(--tint)}.figures b{font-size:24px}"
    ".verdict{border-left:4px solid var(--alert);overflow-wrap:anywhere}.verdict p:last-child{margin:0}"
    ".plan{display:grid;grid-template-columns:minmax(0,3fr) minmax(0,2fr);gap:28px;align-items:start}"
    "@media(max-width:760px){.plan{display:block}}"
    "table{width:100%;border-collapse:collapse;font-size:13px}th{font-weight:500;text-align:left}"
    "td,th{padding:4px 8px;border-bottom:1px solid var(--line)}.n{text-align:right;white-space:nowrap}"
    ".name{max-width:290px;overflow:hidden;text-overflow:ellipsis;white-space:nowrap}"
    "svg{display:block;width:100%}td svg{width:170px;height:12px}svg text{fill:var(--soft)}"
    "i{display:inline-block;width:10px;height:10px;margin-right:6px;border-radius:2px;background:var(--c)}"
    ".key{margin-right:14px;white-space:nowrap}.mark{fill:var(--c)}.ground{fill:var(--tint)}.free{fill:var(--wait)}"
    ".rule{stroke:var(--line);fill:none}.gaps{stroke:var(--tint);fill:none}"
    ".busiest{stroke:var(--alert);stroke-width:2.5}svg text.busiest{fill:var(--alert);stroke:none;font-weight:700}"
    ".a0{--c:#3b5b92}.a1{--c:#4fb0a5}.a2{--c:#e8b04b}.a3{--c:var(--wait)}.l0{--c:#8b94a3}"
    "#tip{position:fixed;max-width:420px;padding:4px 8px;border-radius:4px;background:var(--ink);color:var(--paper);"
    "font-size:13px;overflow-wrap:anywhere;pointer-events:none}";

// Pointing at a layer anywhere names it, and dims the others everywhere.
static const char script[] =
    "const dimmer=document.head.appendChild(document.createElement('style')),tip=document.getElementById('tip');"
    "let shown;"
    "document.addEventListener('pointermove',event=>{"
    "const part=event.target.closest('.layer'),name=part&&[...part.classList].find(c=>/^l\\d+$/.test(c));"
    "const row=name&&document.querySelector('tr.'+name);"
    "if(name!==shown)dimmer.textContent=row?`svg .layer:not(.${name}){opacity:.12}"
    "tr.${name}{background:var(--tint)}`:'';"
    "shown=name;tip.hidden=!row;if(!row)return;"
    "tip.textContent=row.cells[0].textContent;"
    "tip.style.left=Math.min(event.clientX+14,innerWidth-tip.offsetWidth-20)+'px';"
    "tip.style.top=event.clientY+16+'px'})";

// A group belongs to the layer of the `mvmul` instructions that use it.
static void survey_core(Page *page, int core, int *last_cores) {
  const int *layers = page->timing->quantity_layers;
  const CoreProgram *program = &page->program->cores[core];
  int *group_layers = page->group_layers[core] = NEW_ARRAY(page->html->arena, int, program->groups.count);
  for (int i = 0; i < program->groups.count; i++) group_layers[i] = NO_LAYER;
  FOR_EACH (instruction, program->instructions) {
    if (instruction.code != PIM_MVMUL || instruction.quantity < 0) continue;
    group_layers[instruction.c] = layers[instruction.quantity];
    page->layers[layers[instruction.quantity]].passes++;
  }
  FOR_EACH (group, program->groups) {
    int layer = group_layers[group_index];
    if (layer == NO_LAYER) continue;
    page->layers[layer].crossbars += group.crossbars;
    if (!page->layers[layer].core_count || last_cores[layer] != core) page->layers[layer].core_count++;
    last_cores[layer] = core;
  }
}

Page page_start(Text *html, const PimProgram *program, const Chip *chip, const Timing *timing) {
  Arena *arena = html->arena;
  Page page = {html,
               program,
               chip,
               timing,
               .layers = NEW_ARRAY(arena, LayerUse, timing->layers.count),
               .group_layers = NEW_ARRAY(arena, int *, program->core_count)};
  int *last_cores = NEW_ARRAY(arena, int, timing->layers.count);
  for (int core = 0; core < program->core_count; core++) {
    survey_core(&page, core, last_cores);
    if (busy_time(timing->cores[core].times) > busy_time(timing->cores[page.busiest_core].times))
      page.busiest_core = core;
  }
  return page;
}

// The hue follows the order of the layers, and neighbours differ in lightness.
void page_print_style(const Page *page) {
  static const int lightnesses[] = {42, 66, 54};
  int count = page->timing->layers.count;
  text_print(page->html, "<style>%s", style);
  for (int i = 0; i < count; i++) {
    text_print(page->html, ".l%d{--c:hsl(%d,62%%,%d%%)}", i + 1, 350 - scaled_share(i, count, 340),
               lightnesses[i % COUNT_OF(lightnesses)]);
  }
  text_print(page->html, "</style>\n");
}

void page_print_script(const Page *page) {
  text_print(page->html, "<div id=\"tip\" hidden></div>\n<script>%s</script>\n", script);
}

int scaled_share(double part, double whole, int scale) {
  return whole > 0 ? (int)lround(fmin(fmax(part / whole, 0), 1) * scale) : 0;
}

const char *page_escape(const Page *page, const char *text) {
  Text escaped = {.arena = page->html->arena};
  for (; *text; text++) {
    if (strchr("<>&\"'", *text)) {
      text_print(&escaped, "&#%d;", *text);
    } else {
      text_append(&escaped, (unsigned char)*text < ' ' ? " " : text, 1);
    }
  }
  return text_string(&escaped);
}

// To three digits, in the largest of four units, each a thousand of the one before, that keeps it at 1 or more.
static const char *measure(const Page *page, double value, const char *const units[4]) {
  int unit = 0;
  for (; unit < 3 && value >= 999.5; unit++) value /= 1000;
  return arena_format(page->html->arena, "%.*g&nbsp;%s", value < 999.5 ? 3 : 6, value, units[unit]);
}

const char *page_time(const Page *page, double nanoseconds) {
  return measure(page, nanoseconds, (const char *const[]){"ns", "&micro;s", "ms", "s"});
}

const char *page_bytes(const Page *page, int64_t bytes) {
  return measure(page, (double)bytes, (const char *const[]){"B", "kB", "MB", "GB"});
}

const char *page_energy(const Page *page, double picojoules) {
  return measure(page, picojoules, (const char *const[]){"pJ", "nJ", "&micro;J", "mJ"});
}

const char *page_count(const Page *page, int64_t count) {
  Arena *arena = page->html->arena;
  return count < 1000 ? arena_format(arena, "%" PRId64, count)
                      : arena_format(arena, "%s,%03d", page_count(page, count / 1000), (int)(count % 1000));
}
