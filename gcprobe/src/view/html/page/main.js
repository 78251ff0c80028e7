// Brings to life whichever parts the page has.

function addThemeSwitch() {
  const button = child(document, "#theme", HTMLElement);
  const system = matchMedia("(prefers-color-scheme: dark)");
  let isDark = false;
  const use = (/** @type {boolean} */ dark) => {
    isDark = dark;
    document.documentElement.style.colorScheme = isDark ? "dark" : "light";
    press(button, isDark);
    redrawAll();
  };
  button.onclick = () => use(!isDark);
  system.onchange = () => use(system.matches);
  use(system.matches);
}

addThemeSwitch();

const timelineSection = document.getElementById("timeline");
if (timelineSection) {
  const timeline = new Timeline(timelineSection);
  for (const button of document.querySelectorAll(".locate")) {
    const [start, length] = ["data-at", "data-length"].map((name) => Number(button.getAttribute(name)));
    button.addEventListener("click", () => timeline.locate(start, length));
  }
}

if (document.getElementById("pauses")) {
  smallChart("distribution", drawDistribution);
  smallChart("percentiles", drawPercentiles);
  smallChart("utilisation", drawUtilisation);
}

const flameSection = document.getElementById("flames");
if (flameSection) new Flames(flameSection);

for (const button of document.querySelectorAll(".expand")) {
  button.addEventListener("click", () => {
    button.setAttribute("aria-expanded", String(button.parentElement?.classList.toggle("expanded")));
  });
}
