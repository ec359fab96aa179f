// Requests to the daemon. The token is kept for this tab only.

const KEY = "firmon-token";

/** The daemon answered, and refused. Any other error means that it did not answer. */
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

async function request(path, { seconds, token = sessionStorage.getItem(KEY), ...options }) {
  const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };
  const signal = AbortSignal.timeout(1000 * seconds);
  const response = await fetch(`api/v1/${path}`, { ...options, headers, signal, cache: "no-store" });
  const content = await response.json();
  if (!response.ok) throw new Refusal(response.status, content.error);
  return content;
}

export function get(path, parameters = {}, seconds = 5) {
  const given = Object.entries(parameters).filter(([, value]) => value != null);
  return request(`${path}?${new URLSearchParams(given)}`, { seconds });
}

export const post = (path, body) =>
  request(path, { method: "POST", body: JSON.stringify(body), seconds: 30 });

export const hasToken = () => sessionStorage.getItem(KEY) != null;

export const forgetToken = () => sessionStorage.removeItem(KEY);

/** Keep `token` if the daemon grants it one of `roles`, and throw if not. */
export async function useToken(token, roles) {
  const denied = new Refusal(401, "That is not the right token.");
  if (!/^[!-~]+$/.test(token)) throw denied;
  const { role } = await request("daemon", { token, seconds: 5 }).catch((error) => {
    throw error.status === 401 ? denied : error;
  });
  if (!roles.includes(role)) throw denied;
  sessionStorage.setItem(KEY, token);
}
