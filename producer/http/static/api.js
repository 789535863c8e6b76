// Addresses are relative, so that a proxy can serve the dashboard under any path.

const patienceMs = 8000;

export const setToken = (token) => sessionStorage.setItem("drainq-token", token);
export const getToken = () => sessionStorage.getItem("drainq-token");

// Throws an Error, which has the response's `status` if there was one.
export async function call(method, path) {
  const headers = getToken() ? { Authorization: `Bearer ${getToken()}` } : {};
  const signal = AbortSignal.timeout(patienceMs);
  const response = await fetch(`v1/${path}`, { method, headers, signal }).catch(() => {
    throw new Error("the producer does not answer");
  });
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error ?? `HTTP ${response.status}`), { status: response.status });
}
