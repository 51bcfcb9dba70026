// Calls to the app's server.

// The key leaves the address, so that it is in no bookmark. Tabs share it, so an old tab works again after a restart.
const given = new URLSearchParams(location.search).get("key");
if (given) {
  localStorage.setItem("key", given);
  history.replaceState(null, "", location.pathname + location.hash);
}

const READ_SECONDS = 600;
const WRITE_SECONDS = 3700; // A little more than the server waits for a redo.

async function call(route, query, body) {
  const options = {
    headers: { "X-Review-Key": localStorage.getItem("key") ?? "", "Content-Type": "application/json" },
    signal: AbortSignal.timeout(1000 * (body ? WRITE_SECONDS : READ_SECONDS)),
    ...(body && { method: "POST", body: JSON.stringify(body) }),
  };
  let response;
  try {
    response = await fetch(`/api/${route}?${new URLSearchParams(query)}`, options);
  } catch {
    throw new Error("pagefleet review does not answer. Start it again, and open the address that it prints.");
  }
  if (response.ok) return response;
  const { code, message } = await response.json();
  throw Object.assign(new Error(message), { code });
}

export const getJson = async (route, query = {}) => (await call(route, query)).json();
export const post = async (route, { document, page }, body) => (await call(route, { document, page }, body)).json();

export async function getScan({ document, page, scan, rotation }, sharp = false) {
  return (await call("scan", { document, page, scan, rotation, sharp })).blob();
}

// A page is named by its document's id and its number.
export const idOf = ({ document, page }) => `${page} ${document}`;
