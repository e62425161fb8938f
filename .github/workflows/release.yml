# .release/README.md says what must be set before the first release.
name: Release

on:
  push:
    tags: ["v*"]
  # Started by hand, it builds and tries everything, and publishes nothing.
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    uses: ./.github/workflows/ci.yml

  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - name: Compare the manifest with this repository and tag
        if: github.event_name == 'push'
        run: .release/check "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$GITHUB_REF_NAME"
      - run: .release/build
      - name: Install the wheel, and try each guard
        run: |
          pipx install target/dist/*.whl
          dry-test doctor
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/dist
          if-no-files-found: error

  github:
    if: github.event_name == 'push'
    needs: [check, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}

  # After the archives, since cargo-binstall looks for those of the newest crate.
  crates-io:
    needs: github
    runs-on: ubuntu-24.04
    environment: release
    steps:
      - uses: actions/checkout@v4
      - run: cargo publish --locked --package dry-test-macros --package dry-test
        env:
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}

  pypi:
    needs: github
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: rm dist/*.tar.gz*
      - uses: pypa/gh-action-pypi-publish@release/v1
