// Fills the page. Its theme follows the system's, and the button overrides that.

function setDark(isDark) {
  document.documentElement.classList.toggle("dark", isDark);
  byId("theme").ariaPressed = String(isDark);
  draw();
}

showVerdict();
showWaits();
showFiles();
showTimeline();

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", () => setDark(prefersDark.matches));
byId("theme").addEventListener("click", () => setDark(byId("theme").ariaPressed !== "true"));
setDark(prefersDark.matches);
