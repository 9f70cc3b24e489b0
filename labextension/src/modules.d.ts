declare module '*.css' {
  const text: string;
  export default text;
}

/** The address of this extension's `static/` folder, filled in by JupyterLab's bundler. */
declare const __webpack_public_path__: string;
