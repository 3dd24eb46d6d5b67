// What the page keeps in the browser. Where storage is blocked or full, the page works and only forgets.

/** `area` is "localStorage" or "sessionStorage". Returns whether the value was kept. */
function remember(area, key, value) {
  try {
    window[area].setItem(`evalkit:${key}`, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

function recall(area, key) {
  try {
    return JSON.parse(window[area].getItem(`evalkit:${key}`));
  } catch {
    return null;
  }
}
