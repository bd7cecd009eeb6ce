// The build serves the library under this file's name.
export { default } from "uplot";
