// The page follows the system's theme until this button is pressed.

const themeButton = document.getElementById("theme");
const { dataset: pageState } = document.documentElement;
pageState.theme = recall("localStorage", "theme") ?? "";
themeButton.hidden = false;
themeButton.addEventListener("click", () => {
  const dark = pageState.theme ? pageState.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  pageState.theme = dark ? "light" : "dark";
  remember("localStorage", "theme", pageState.theme);
});
