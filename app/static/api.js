// Addresses are relative, so the page works behind a proxy that adds a path prefix.

let key = "";

export const useKey = (value) => { key = value; };
export const hasKey = () => key !== "";

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export async function request(path, { body, signal } = {}) {
  const headers = key ? { "X-API-Key": key } : {};
  if (body) headers["Content-Type"] = "application/json";
  const method = body ? "POST" : "GET";
  const response = await fetch(path, { method, headers, signal, body: body && JSON.stringify(body) })
    .catch((error) => {
      throw error.name === "AbortError" ? error : new ApiError("The service did not answer.", 0);
    });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new ApiError(detail ?? `The service answered ${response.status}.`, response.status);
}

export const json = async (path, options) => (await request(path, options)).json();

/** A `json` that cancels its previous call, so that a slow answer never replaces a newer one. */
export function latestOnly() {
  let controller;
  const call = (path, body) => {
    call.cancel();
    controller = new AbortController();
    return json(path, { body, signal: controller.signal });
  };
  call.cancel = () => controller?.abort();
  return call;
}
