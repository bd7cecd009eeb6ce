// The build serves the library under this file's name.
export * from "@xterm/headless";
