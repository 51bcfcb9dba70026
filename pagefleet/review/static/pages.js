// Fetching pages and their scans. The next page is fetched ahead, so that it appears at once.

import { getJson, getScan, idOf } from "./api.js";

const FRESH_MS = 120000;
let ahead = null;

function request(page) {
  const shown = getJson("page", { document: page.document, page: page.page });
  const scan = shown.then((found) => getScan(found));
  scan.catch(() => {}); // It is reported if the page comes to be shown.
  return { id: idOf(page), at: Date.now(), shown, scan };
}

export function fetchAhead(page) {
  if (page && ahead?.id !== idOf(page)) ahead = request(page);
}

// Returns promises of the page and of its scan.
export function fetchPage(page) {
  const ready = ahead?.id === idOf(page) && Date.now() - ahead.at < FRESH_MS && ahead;
  ahead = null;
  return ready || request(page);
}

// Returns whether the scan could be shown. Zooming in beyond its pixels fetches a sharper one.
export async function showScan({ scan, signal }, shown, blob) {
  const note = scan.sheet.appendChild(element("p", { className: "no-scan" }, "Loading the scan…"));
  const decoded = async (content) => {
    const image = element("img", {
      src: URL.createObjectURL(await content),
      alt: `Scan of page ${shown.page}`,
      draggable: false,
    });
    await image.decode().finally(() => URL.revokeObjectURL(image.src));
    return image;
  };
  try {
    const image = await decoded(blob);
    note.replaceWith(image);
    scan.onZoom = async () => {
      if (signal.aborted || image.clientWidth * devicePixelRatio < 1.1 * image.naturalWidth) return;
      scan.onZoom = () => {};
      await decoded(getScan(shown, true)).then(
        (sharper) => image.replaceWith(sharper),
        () => {},
      );
    };
    scan.onZoom();
    return true;
  } catch (error) {
    note.textContent = `The scan cannot be shown. ${error.message}`;
    return false;
  }
}
