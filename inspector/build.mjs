// Bundles the extension into dist/, as a prebuilt JupyterLab extension: a federated module that takes
// JupyterLab's own packages from the page. So the build needs none of them.

import { rspack } from '@rspack/core';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';

const { name, version, description, license, devDependencies } = JSON.parse(
  readFileSync('package.json', 'utf8'),
);
const isShared = (it) => /^(@jupyterlab\/|@lumino\/|react$)/.test(it);
const fromPage = { import: false, singleton: true, requiredVersion: false };
const dist = join(import.meta.dirname, 'dist');

const stats = await promisify(rspack)({
  mode: 'production',
  context: import.meta.dirname,
  entry: {},
  devtool: false,
  performance: false,
  output: {
    path: join(dist, 'static'),
    filename: '[name].[contenthash].js',
    publicPath: 'auto',
    uniqueName: name,
    clean: true,
  },
  resolve: { extensions: ['.ts', '.tsx', '.js'] },
  module: {
    rules: [
      {
        test: /\.tsx?$/,
        loader: 'builtin:swc-loader',
        options: { jsc: { parser: { syntax: 'typescript', tsx: true }, target: 'es2022' } },
      },
      { test: /\.(css|svg)$/, type: 'asset/source' },
    ],
  },
  plugins: [
    new rspack.container.ModuleFederationPluginV1({
      name,
      library: { type: 'var', name: ['_JUPYTERLAB', name] },
      filename: 'remoteEntry.[contenthash].js',
      exposes: { './extension': './src/index.ts' },
      shared: Object.fromEntries(
        Object.keys(devDependencies)
          .filter(isShared)
          .map((it) => [it, fromPage]),
      ),
    }),
  ],
});
if (stats.hasErrors() || stats.hasWarnings()) {
  console.error(stats.toString('errors-warnings'));
  process.exit(1);
}

const entry = readdirSync(join(dist, 'static')).find((file) => file.startsWith('remoteEntry.'));
const jupyterlab = {
  extension: true,
  _build: { load: `static/${entry}`, extension: './extension' },
};
const manifest = { name, version, description, license, jupyterlab };
writeFileSync(join(dist, 'package.json'), `${JSON.stringify(manifest, null, 2)}\n`);

// The licences of the libraries travel with their code.
const { packages } = JSON.parse(readFileSync('package-lock.json', 'utf8'));
const notices = Object.entries(packages)
  .filter(([path, it]) => path && !it.dev && !it.optional && !path.includes('@rspack'))
  .filter(([path]) => existsSync(path))
  .flatMap(([path]) =>
    readdirSync(path)
      .filter((file) => /^licen[cs]e/i.test(file))
      .map((file) => `${path.split('node_modules/').pop()}\n\n${readFileSync(join(path, file))}`),
  );
writeFileSync(join(dist, 'static/licences.txt'), notices.join('\n\n'));
