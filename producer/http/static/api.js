// Addresses are relative, so that a proxy can serve the dashboard under any path.
import { noteClock } from "./format.js";

export const setToken = (token) => sessionStorage.setItem("drainq-token", token);
export const getToken = () => sessionStorage.getItem("drainq-token");

// "?a=1&b=2", without the parameters that are undefined or null.
export function queryOf(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value !== undefined && value !== null);
  return given.length > 0 ? `?${new URLSearchParams(given)}` : "";
}

// Throws an Error, which has the response's `status` if there was one.
export async function call(method, path, parameters = {}, signal = null, body = null) {
  const headers = getToken() ? { Authorization: `Bearer ${getToken()}` } : {};
  const sent = Date.now();
  const response = await fetch(`v1/${path}${queryOf(parameters)}`, { method, headers, signal, body }).catch(() => {
    throw new Error("the producer does not answer");
  });
  noteClock(response.headers.get("Date"), sent);
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error ?? `HTTP ${response.status}`), { status: response.status });
}
