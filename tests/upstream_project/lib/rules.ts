export const categoryOf = (text: string) => (/refund/.test(text) ? "billing" : /crash/.test(text) ? "bug" : "other");
